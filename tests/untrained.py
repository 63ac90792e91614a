from e2cam.designers.learned import untrained
from e2cam.io.weights import weights_digest


def untrained_designer(options, tasks):
    """The designer that a fit on these tasks starts from."""
    designer = untrained(options, tasks)
    designer.card.weights_sha256 = weights_digest(designer)
    return designer.eval()
