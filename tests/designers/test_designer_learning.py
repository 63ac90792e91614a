"""Each designer finds a planted rule, on questions that it was not fitted on."""

import json
import random
import re
from dataclasses import replace
from statistics import fmean

import pytest
import torch
from builders import Scripted, with_runner
from exact import exact_accuracy
from torch.utils.data import default_collate
from untrained import untrained_designer

from e2cam.designers.g_designer import refine
from e2cam.designers.learned import fit_designer
from e2cam.designers.options import (
    AgentPruneOptions,
    ArgDesignerOptions,
    GDesignerOptions,
    OfaMasOptions,
)
from e2cam.designers.written_pairs import EXAMPLE_PREFIX, WRITER_HEADING
from e2cam.graph.team import Edge
from e2cam.hashing import derive_seed
from e2cam.runtime.prompts import DECIDER_HEADING
from e2cam.simulation.backend import SimulatedBackend
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.simulation.world import World
from e2cam.tasks.task import Task

SUBJECTS = {"money": ["dollars", "coins", "cents"], "nature": ["birds", "trees", "flowers"]}
EXPERTS = {"money": "Mathematician", "nature": "Doctor"}


def tasks(wording, numbers):
    return [
        Task(f"{topic}-{unit}-{n}", "number", "knowledge", wording.format(n=n, unit=unit), "1")
        for n in numbers
        for topic, units in SUBJECTS.items()
        for unit in units
    ]


TRAINING = tasks("Count the {n} {unit}.", range(2, 6))
HELD_OUT = tasks("Are there {n} {unit} here?", range(20, 30))


def topic_of(text):
    return next(topic for topic, units in SUBJECTS.items() if any(u in text for u in units))


def planted(rule, writer=lambda question: "I cannot."):
    """The team is right where `rule(topic, roles, edges)` holds. Agents report whom they hear."""

    def script(request):
        system, user = (message.content for message in request.messages)
        if system == WRITER_HEADING:
            return writer(user.partition(EXAMPLE_PREFIX)[2])
        heard = re.findall(r"Message from (a\d) \((.*)\)(, previous round)?:\n(.*)", user)
        if not system.startswith(DECIDER_HEADING):
            return json.dumps([[sender, bool(is_old)] for sender, _, is_old, _ in heard])
        edges = {Edge(s, a, is_old) for a, _, _, text in heard for s, is_old in json.loads(text)}
        return f"Answer: {int(rule(topic_of(user), [role for _, role, _, _ in heard], edges))}"

    return Scripted(script)


def fit(options, backend, training=TRAINING):
    return with_runner(backend, lambda runner: fit_designer(options, training, runner))


def score(designer, rule, shown=HELD_OUT):
    designer.prepare(shown)
    teams = map(designer.propose, shown)
    return fmean(
        rule(topic_of(task.question), [agent.role for agent in team.agents], set(team.edges))
        for task, team in zip(HELD_OUT, teams, strict=True)
    )


def shuffled(tasks, seed):
    """The questions change places. The ids stay, so each proposal keeps its random numbers."""
    others = random.Random(derive_seed("shuffle", seed)).sample(tasks, len(tasks))
    return [replace(other, id=task.id) for task, other in zip(tasks, others, strict=True)]


def direction_follows_the_topic(topic, roles, edges):
    return (Edge("a1", "a3") if topic == "money" else Edge("a3", "a1")) in edges


def expert_speaks_first(topic, roles, edges):
    return roles[0] == EXPERTS[topic]


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        (GDesignerOptions(agents=3, steps=40, samples=6), direction_follows_the_topic),
        (
            ArgDesignerOptions(agents=3, dense_teams=12, dense_epochs=80, lean_epochs=60),
            expert_speaks_first,
        ),
        (
            OfaMasOptions(
                agents=3,
                synthetic_graphs=32,
                written_pairs=0,
                pretrain_epochs=4,
                verified_teams=16,
                tune_epochs=60,
            ),
            expert_speaks_first,
        ),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
@pytest.mark.slow
def test_a_designer_learns_a_rule_that_depends_on_the_question(options, rule):
    designer = fit(options, planted(rule))
    assert score(untrained_designer(options, TRAINING), rule) < 0.5
    assert score(designer, rule) > 0.7
    assert score(designer, rule, shuffled(HELD_OUT, 0)) < score(designer, rule) - 0.2


def test_the_released_g_designer_learns_to_raise_an_edge():
    def rule(topic, roles, edges):
        return Edge("a1", "a2") in edges

    options = GDesignerOptions(agents=4, variant="released", steps=60, batch_size=8)
    before, after = untrained_designer(options, TRAINING), fit(options, planted(rule))
    assert score(after, rule) > score(before, rule) + 0.1


def test_agent_prune_keeps_the_edges_that_matter_in_both_masks():
    wanted = {Edge("a3", "a1"), Edge("a2", "a2", temporal=True)}
    options = AgentPruneOptions(agents=3, rounds=2, steps=8, prune_share=0.85)
    designer = fit(options, planted(lambda topic, roles, edges: wanted <= edges))
    assert {frozenset(designer.propose(task).edges) for task in HELD_OUT} == {frozenset(wanted)}


def test_ofa_mas_follows_its_writer_and_counts_what_it_cannot_read():
    def writer(question):
        roles = [EXPERTS[topic_of(question)], "Critic", "Critic"]
        pair = json.dumps({"question": question, "roles": roles, "edges": [[1, 2], [1, 3]]})
        return "A team of three." if " 2 " in question else f"Here:\n```json\n{pair}\n```"

    options = OfaMasOptions(synthetic_graphs=0, written_pairs=96, verified_teams=1)
    designer = fit(options, planted(lambda *team: False, writer))
    assert designer.card.unparsable == 24
    assert score(designer, expert_speaks_first) > 0.8


def test_ofa_mas_is_one_model_for_several_domains():
    mixed = [replace(t, domain="maths") if "money" in t.id else t for t in TRAINING]
    options = OfaMasOptions(synthetic_graphs=0, written_pairs=0, verified_teams=8, tune_epochs=10)
    maths_roles = {"Math Solver", "Mathematical Analyst", "Programming Expert", "Inspector"}

    def rule(topic, roles, edges):
        return (roles[0] in maths_roles) == (topic == "money")

    assert score(fit(options, planted(rule), mixed), rule) > 0.75


@pytest.mark.parametrize("seed", range(3))
def test_ofa_mas_finds_held_out_successes_likelier_after_training(seed):
    """Without its penalties, the loss is a negative log-likelihood."""
    world, rng = World(1), random.Random(seed)
    options = OfaMasOptions(seed=seed, lambda_balance=0, lambda_gate=0).shortened(0.2)
    training = synthetic_tasks("calibration", 20)
    before = untrained_designer(options, training)
    after = fit(options, SimulatedBackend(world, training), training)
    roster, examples = after.card.roster, []
    for task in synthetic_tasks("test", 20) * 4:
        blueprint = after.random_team(("chain", "star", "mesh"), task.domain, rng)
        if rng.random() < exact_accuracy(world, roster.team(blueprint, options), task):
            (query,) = after.training_queries([task])
            examples.append(after.demonstration(query, task.domain, blueprint))
    old, new = (d.loss(default_collate(examples)).item() for d in (before, after))
    assert new < old - 0.3


def test_refinement_finds_the_minimum_of_its_objective():
    torch.manual_seed(0)
    options = GDesignerOptions(rank=3, lambda_anchor=1.0, lambda_sparse=0.4)
    sketch, anchor = torch.rand(5, 5).double(), torch.ones(4).diag(1)
    basis = torch.linalg.svd(sketch).U[:, :3]

    def objective(weights):
        refined = basis @ weights @ basis.T
        distance = (sketch - refined).square().sum() + (anchor - refined).square().sum()
        return distance / 2 + 0.4 * torch.linalg.matrix_norm(weights, "nuc")

    refined = refine(sketch, anchor, options)
    best = basis.T @ refined @ basis
    assert torch.allclose(basis @ best @ basis.T, refined)
    assert all(objective(best) < objective(best + 0.01 * torch.randn(3, 3)) for _ in range(200))
