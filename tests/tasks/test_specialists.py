import re

import pytest

from e2cam.designers.specialists import SpecialistsTeam
from e2cam.errors import E2camError
from e2cam.graph.team import Edge
from e2cam.tasks.datasets.specialists import question_of, specialist_tasks


def needed_edges(task_id):
    question = question_of(task_id)
    edges = {Edge(topic.things, "solver") for topic in question.topics}
    return edges | {
        Edge("registrar", t.things) for t in question.topics if question.needs_registrar
    }


def solved_from(team, task, edges):
    """What a flawless reader gets from the prompts that these edges lead from."""
    prompts = {edge.source: team.agent(edge.source).prompt for edge in edges}
    homes = dict(re.findall(r"(\w+) lives in (\w+)\.", prompts.pop("registrar", "")))
    words = re.findall(r"\w+", task.question)
    facts = set(re.findall(r"know (\w+)(?: in (\w+))?: (\d+)\.", " ".join(prompts.values())))
    towns = {"", *words, *(homes.get(word) for word in words)}
    return sum(int(n) for things, town, n in facts if town in towns and things in words)


@pytest.mark.parametrize("roles", ["seen", "unseen"])
def test_the_needed_edges_suffice_and_each_is_necessary(roles):
    for task in specialist_tasks("test", 80, roles):
        team, needed = SpecialistsTeam().propose(task), needed_edges(task.id)
        assert needed <= set(team.edges)
        assert solved_from(team, task, needed) == int(task.answer)
        assert all(solved_from(team, task, needed - {e}) != int(task.answer) for e in needed)


def test_the_prompts_do_not_give_away_who_is_needed():
    teams = {}
    for task in specialist_tasks("test", 40):
        team = SpecialistsTeam().propose(task)
        assert team == teams.setdefault(question_of(task.id).town, team)


def test_no_two_splits_share_a_name_or_a_wording():
    names, wordings = [], []
    for split in ("calibration", "test", "holdout"):
        questions = [task.question for task in specialist_tasks(split, 120)]
        names.append({name for q in questions for name in re.findall(r"(?<!^)\b[A-Z]\w+", q)})
        wordings.append({" ".join(q.split()[:2]) for q in questions})
    for sets in (names, wordings):
        assert len(set.union(*sets)) == sum(map(len, sets))


def test_a_larger_size_only_adds_questions():
    assert specialist_tasks("test", 90)[:50] == specialist_tasks("test", 50)


def test_a_split_that_only_other_benchmarks_have_is_refused():
    with pytest.raises(E2camError, match="no split 'train'"):
        specialist_tasks("train", 1)
