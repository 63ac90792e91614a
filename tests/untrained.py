from e2cam.designers.learned import LearnedDesigner, _start


def untrained_designer(options, tasks):
    """The designer that a fit on these tasks starts from."""
    return LearnedDesigner(*_start(options, tasks))
