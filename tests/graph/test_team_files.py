import json

import pytest
from builders import team_of, teams
from hypothesis import given

from e2cam.designers.designer import FixedTeam
from e2cam.errors import E2camError
from e2cam.graph.team import VOTE, Edge
from e2cam.graph.team_file import graph_id, read_team, team_from_dict, team_to_dict
from e2cam.runtime.roles import ROLES

NODES = [{"id": "ann", "role": "Critic"}, {"id": "bob", "role": "Doctor"}]


def edge(source, target, **more):
    return {"source": source, "target": target, **more}


@given(teams())
def test_a_team_reads_back_from_its_file_form(team):
    assert team_from_dict(json.loads(json.dumps(team_to_dict(team)))) == team


def test_yaml_from_windows_with_numeric_ids(tmp_path):
    path = tmp_path / "my team.yml"
    text = "nodes:\n- {id: 1, role: critic}\n- {id: 2, role: Café, prompt: Hi}\n"
    text += "edges:\n- {source: 1, target: 2}\ndecider: Vote\n"
    path.write_bytes(text.replace("\n", "\r\n").encode("cp1252"))
    team = FixedTeam.from_file(path).team
    assert [(a.role, a.prompt) for a in team.agents] == [
        ("critic", ROLES["Critic"]),
        ("Café", "Hi"),
    ]
    assert (team.edges, team.decider) == ((Edge("1", "2"),), VOTE)


def test_the_graph_id_ignores_the_order_of_edges_but_no_content():
    team = team_of("abc", "ab bc")
    assert graph_id(team) == graph_id(team_of("abc", "bc ab"))
    others = [team_of("abc", "ab"), team_of("abc", "ab bc", rounds=2), team_of("bac", "ab bc")]
    assert len({graph_id(other) for other in [team, *others]}) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"nodes": NODES, "edges": [edge("ann", "bobb")]}, "Did you mean 'bob'"),
        ({"nodes": NODES, "edges": [edge("ann", "bob"), edge("bob", "ann")]}, "form a cycle"),
        ({"nodes": NODES, "edges": [edge("ann", "ann")]}, "ann -> ann form a cycle"),
        ({"nodes": NODES, "edges": [edge("ann", "bob")] * 2}, "listed 2 times"),
        ({"nodes": NODES, "edges": [edge("ann", "bob", temporal=True)]}, "Set rounds to 2"),
        ({"nodes": NODES, "edges": [edge("ann", "bob", temporl=True)]}, "mean 'temporal'"),
        ({"nodes": NODES * 2}, "agent ann is listed 2 times"),
        ({"nodes": [{"id": "ann", "role": "Critik"}]}, "Did you mean 'Critic'"),
        ({"nodes": [{"id": "ann"}]}, "nodes.0.role"),
        ({"nodes": []}, "no agents"),
        ({"nodes": NODES, "rounds": 0}, "at least 1"),
        ({"nodes": NODES, "format": "e2cam-team/2"}, "Upgrade e2cam"),
        ([], "expected an object"),
    ],
)
def test_a_bad_team_is_refused_with_its_file_and_cause(tmp_path, content, message):
    path = tmp_path / "team.json"
    path.write_text(json.dumps(content))
    with pytest.raises(E2camError, match=rf"team\.json.*{message}"):
        FixedTeam.from_file(path)


def test_a_missing_or_broken_file_is_named(tmp_path):
    with pytest.raises(E2camError, match="Cannot read"):
        read_team(tmp_path / "team.json")
    (tmp_path / "team.json").write_text('{"nodes": [')
    with pytest.raises(E2camError, match="not valid JSON"):
        read_team(tmp_path / "team.json")
