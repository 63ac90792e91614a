"""What holds for every learned designer."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from builders import SUM, Scripted, with_runner
from untrained import untrained_designer

from e2cam.designers.learned import fit_designer, load_designer
from e2cam.designers.options import CARD_FILE, WEIGHTS_FILE, AgentPruneOptions, GDesignerOptions
from e2cam.errors import E2camError
from e2cam.graph.team_file import graph_id
from e2cam.hashing import question_digest
from e2cam.llm.backend import CallFailedError
from e2cam.llm.store import CallStore
from e2cam.runtime.roles import ROLES
from e2cam.simulation.backend import SimulatedBackend
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.simulation.world import World
from e2cam.tasks.task import Task

SAMPLES = Path(__file__).parents[1] / "samples" / "designer-1"
TASKS = [*synthetic_tasks("calibration", 3), SUM]
UNSEEN = [
    Task("legs", "number", "maths", "How many legs do three birds have?", "6"),
    Task("rome", "choice", "knowledge", "Which city is older?", "A", ("Rome", "Oslo")),
    Task("twice", "code", "code", 'def twice(x):\n    """Return double x."""\n'),
]


class Simulated(SimulatedBackend):
    """Keeps the requests that it answers. `fault(count, request)` may raise instead."""

    def __init__(self, fault=lambda count, request: None):
        super().__init__(World(101), TASKS)
        self.answered, self._fault = [], fault

    async def complete(self, request):
        self._fault(len(self.answered), request)
        self.answered.append(request)
        return await super().complete(request)


def fit(options, backend=None, tasks=TASKS, store=None):
    return with_runner(backend or Simulated(), lambda r: fit_designer(options, tasks, r), store)


def proposals(designer):
    return [designer.propose(task, draw) for task in UNSEEN for draw in range(4)]


@pytest.mark.parametrize("changes", [{}, {"agents": 2, "decider": "vote"}, {"rounds": 3}])
def test_calls_and_teams_stay_within_the_stated_bounds(options, changes):
    options, backend = replace(options, **changes), Simulated()
    designer = fit(options, backend)
    assert 0 < len(backend.answered) <= options.most_calls(TASKS)
    largest = options.largest_team(SUM)
    for team in proposals(designer):
        assert team.agent_ids == largest.agent_ids[: len(team.agents)]
        assert len(team.agents) >= min(3, options.agents)
        assert len(team.edges) <= len(largest.edges)
        assert (team.rounds, team.decider) == (largest.rounds, largest.decider)
        assert all(agent.prompt == ROLES[agent.role] for agent in team.agents)


@pytest.mark.parametrize("variant", ["paper", "released"])
@pytest.mark.parametrize("agents", [4, 10])
def test_g_designer_has_exactly_the_size_asked_for(variant, agents):
    designer = fit(GDesignerOptions(agents, variant=variant, steps=1, samples=2))
    assert {len(team.agents) for team in proposals(designer)} == {agents}


def test_the_card_says_what_it_learned_from(options):
    card = fit(options).card
    assert (card.format, card.options) == ("e2cam-designer/1", options)
    assert card.llm == Simulated().identity
    assert set(card.questions) == {question_digest(task.statement) for task in TASKS}
    assert card.history
    assert card.runs > card.failed == card.unparsable == 0
    assert card.weights_sha256 != untrained_designer(options, TASKS).card.weights_sha256


def test_a_fit_depends_on_its_seed_and_not_on_torchs(options):
    first = fit(options)
    torch.manual_seed(99)
    before = torch.get_rng_state()
    again = fit(options)
    assert (again.card, proposals(again)) == (first.card, proposals(first))
    assert torch.equal(torch.get_rng_state(), before)
    assert proposals(fit(replace(options, seed=1))) != proposals(first)


@pytest.mark.parametrize("kind", ["unavailable", "empty"])
def test_an_interrupted_fit_resumes_and_sends_nothing_twice(options, kind):
    whole, store = Simulated(), CallStore(None)
    expected = fit(options, whole)

    def outage(count, request):
        if count >= 0.7 * len(whole.answered):
            raise CallFailedError(kind, "No reply.")

    first, second = Simulated(outage), Simulated()
    with pytest.raises(E2camError, match="same command resumes"):
        fit(options, first, store=store)
    assert fit(options, second, store=store).card == expected.card
    assert len(first.answered) + len(second.answered) == len(whole.answered)


def test_a_failed_run_is_left_out_and_is_no_wrong_answer(options):
    def script(request):
        if request.seed % 9 == 0:
            raise CallFailedError("overflow", "Too long.")
        return "Answer: 4"

    tasks = [replace(SUM, id=str(index)) for index in range(6)]
    card = fit(options, Scripted(script), tasks).card
    assert card.failed > 0
    assert {step["reward"] for step in card.history if "reward" in step} == {1}


def refuse(request):
    raise CallFailedError("rejected", "No.")


@pytest.mark.parametrize("script", [refuse, lambda request: "Answer: 5"])
@pytest.mark.parametrize("count", [1, 2])
def test_it_fits_on_next_to_no_tasks_even_where_no_run_succeeds(options, script, count):
    designer = fit(options, Scripted(script), [SUM, UNSEEN[0]][:count])
    assert (designer.card.failed >= designer.card.runs) == (script is refuse)
    assert proposals(designer)


def test_no_tasks_is_an_error(options):
    with pytest.raises(E2camError, match="no tasks"):
        fit(options, tasks=[])


def test_a_saved_designer_is_the_same_designer(options, tmp_path):
    designer = fit(options)
    designer.save(tmp_path)
    loaded = load_designer(tmp_path)
    loaded.prepare(UNSEEN)
    assert (loaded.card, proposals(loaded)) == (designer.card, proposals(designer))


def test_a_stored_designer_proposes_the_teams_that_it_did(title):
    """Users' labels are tied to these teams. Add samples of new versions, and change none."""
    expected = json.loads((SAMPLES / "graph_ids.json").read_text())[title]
    assert list(map(graph_id, proposals(load_designer(SAMPLES / title)))) == expected


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (CARD_FILE, b"designer/1", b"designer/2", "has format e2cam-designer/2.*Upgrade"),
        (CARD_FILE, b"e2cam-designer", b"e2cam-explainer", "not in the e2cam-designer format"),
        (CARD_FILE, b"{", b"", "is damaged"),
        (CARD_FILE, b'"agent_prune"', b'"agent_plum"', "is damaged.*agent_plum"),
        (CARD_FILE, b'"agents": 5', b'"agents": 0', "is damaged.*agents"),
        (CARD_FILE, b'"agents": 5', b'"agents": 6', "does not match"),
        (CARD_FILE, b'"maths": [', b'"maths": [99,', "is damaged.*maths pool"),
        (WEIGHTS_FILE, b"logits", b"logots", "does not match"),
    ],
)
def test_damage_is_named(tmp_path, file, old, new, message):
    untrained_designer(AgentPruneOptions(), TASKS).save(tmp_path)
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes().replace(old, new, 1))
    with pytest.raises(E2camError, match=message):
        load_designer(tmp_path)


def test_a_folder_with_no_designer_is_named(tmp_path):
    with pytest.raises(E2camError, match=r"no designer\.json.*e2cam design"):
        load_designer(tmp_path)
