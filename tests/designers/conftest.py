import pytest

from e2cam.designers.options import (
    AgentPruneOptions,
    ArgDesignerOptions,
    GDesignerOptions,
    OfaMasOptions,
)

_SMALL = {"width": 4, "query_axes": 2}
TINY = {
    "g_designer": GDesignerOptions(steps=2, samples=3, rank=4, **_SMALL),
    "g_designer_released": GDesignerOptions(variant="released", steps=2, **_SMALL),
    "agent_prune": AgentPruneOptions(steps=2, samples=3, rounds=2),
    "arg_designer": ArgDesignerOptions(dense_epochs=2, lean_epochs=2, **_SMALL),
    "ofa_mas": OfaMasOptions(
        layers=2,
        experts=2,
        synthetic_graphs=8,
        written_pairs=6,
        pretrain_epochs=2,
        tune_epochs=2,
        **_SMALL,
    ),
}


@pytest.fixture(params=TINY)
def title(request):
    return request.param


@pytest.fixture
def options(title):
    """Each designer in turn, with a fit that takes a fraction of a second."""
    return TINY[title]
