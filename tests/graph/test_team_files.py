import json

import pytest
import yaml
from builders import team_of, teams
from hypothesis import given, settings
from hypothesis import strategies as st

import e2cam
from e2cam.designers.shapes import Shape
from e2cam.designers.topology import TeamFile
from e2cam.errors import E2camError
from e2cam.graph.team import VOTE, Edge
from e2cam.graph.team_file import graph_id, read_team, team_from_dict, team_to_dict
from e2cam.runtime.roles import ROLES
from e2cam.tasks.task import Task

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
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    team = TeamFile(path).read()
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
        TeamFile(path).read()


def test_a_missing_or_broken_file_is_named(tmp_path):
    with pytest.raises(E2camError, match="Cannot read"):
        read_team(tmp_path / "team.json")
    (tmp_path / "team.json").write_text('{"nodes": [')
    with pytest.raises(E2camError, match="not valid JSON"):
        read_team(tmp_path / "team.json")


def read(folder, text, name="team.yaml"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_team(folder / name)


@settings(max_examples=40)
@given(
    teams(),
    st.sampled_from([yaml.safe_dump, json.dumps, lambda data: json.dumps(data, indent="\t")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["team.json", "team.YML", "team"]),
)
def test_a_team_reads_back_however_it_is_saved(tmp_path_factory, team, dump, encoding, end, name):
    content = dump(team_to_dict(team)).replace("\n", end).encode(encoding)
    assert read(tmp_path_factory.getbasetemp(), content, name) == team


def test_ids_stay_as_they_are_written(tmp_path):
    ids = ("no", "on", "01", "1", "010", "1.10", "1.1", "1e3", "12:30", "2024-01-02", "None", "=")
    text = "nodes:\n" + "".join(f"- id: {name}\n  role: Critic\n" for name in ids)
    team = read(tmp_path, text + "edges: [{source: no, target: 01, temporal: yes}]\nrounds: 2")
    assert (team.agent_ids, team.edges) == (ids, (Edge("no", "01", temporal=True),))
    assert read(tmp_path, '{"nodes": [{"id": 1.10, "role": "r"}]}', "t.json").agent_ids == ("1.10",)


def test_keys_in_any_case_and_merged_anchors(tmp_path):
    text = "Nodes:\n- &a {ID: a, Role : r, prompt: p}\n- &b {<<: *a, ID: b}\n- {<<: *b, ID: c}"
    assert [(a.id, a.prompt) for a in read(tmp_path, text).agents] == [(i, "p") for i in "abc"]


ANN = "nodes:\n- {id: ann, role: Critic}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ANN + ANN.replace("ann", "bob"), "line 3: .*the key 'nodes' is given twice"),
        ('{"nodes": [\n{"id": "a", "role": "r",\n"id": "b"}]}', "line 2: .*'id' is given twice"),
        (ANN + "rounds: 1\nRounds: 2", "'rounds' is given twice"),
        (ANN + "- {id: bob, rol: Critic}", "line 3: .*Did you mean 'role'"),
        (ANN + "- {id: bob, role: r, prompt: Add, then check}", "line 3: .*Put quotes"),
        (ANN + "- {id: bob, role: r, prompt: Add, check}", "line 3: .*Put quotes"),
        (ANN + "edges: [{from: ann, to: ann}]", "line 3: .*Did you mean 'source'"),
        (ANN.replace("nodes", "agents"), "Did you mean 'nodes'"),
        (ANN + "rounds:\xa02", "Line 3 has a no-break space"),
        (ANN + "\t- id: bob", r"line 3: not valid YAML at '\\t- id: bob'"),
        (ANN + "# é\n\x1b", "line 4: control characters"),
        (ANN + "edges: [{source: ANN, target: ann}]", "Did you mean 'ann'"),
        (ANN + "Format: e2cam-team/2", "Upgrade e2cam"),
        (ANN + "decider: !!python/object/apply:os.getcwd []", "line 3: .*constructor for the tag"),
    ],
)
def test_a_slip_is_refused_with_its_line_or_its_fix(tmp_path, text, message):
    with pytest.raises(E2camError, match=rf"team\.yaml.*{message}"):
        read(tmp_path, text)


@pytest.mark.parametrize("blank", ["", " \n"])
def test_a_blank_document_is_refused_at_once_since_its_labels_would_not_open(blank):
    with pytest.raises(E2camError, match="none blank"):
        e2cam.Agent("ann", "Critic", documents=["A text.", blank])


def test_a_blank_optional_key_has_its_default(tmp_path):
    assert read(tmp_path, ANN + "edges:\nrounds:\ndecider:") == read(tmp_path, ANN)


def test_a_text_that_a_number_sign_cuts_short_is_refused(tmp_path):
    start = "nodes:\n- id: a\n  role: Math Solver # built in\n  prompt: "
    for prompt in ("é step #2 first", "Count the # of legs"):
        with pytest.raises(E2camError, match="line 4: # ends the text"):
            read(tmp_path, start + prompt)
    for prompt in ('"step #2"', "|\n    step #2", "step # a remark", "Do step one  #2 is next"):
        assert "step" in read(tmp_path, start + prompt).agents[0].prompt


PIECES = [*"[]{},-?\n\t'", ": ", " &a ", " *a ", "<<: ", "!!int ", "!!set ", "---", "edges", "1"]


@given(st.sampled_from(["", ANN, ANN + "rounds: "]), st.lists(st.sampled_from(PIECES), max_size=9))
def test_any_file_gives_a_team_or_a_message_that_names_it(tmp_path_factory, start, pieces):
    try:
        outcome = read(tmp_path_factory.getbasetemp(), "".join([start, *pieces])).agent_ids
    except E2camError as error:
        outcome = "team.yaml" in str(error)
    assert outcome in (True, ("ann",))


@pytest.mark.parametrize("word", ["voting", "vtoe", "“vote”", "no"])
def test_a_decider_that_is_hardly_a_prompt_opens_but_is_never_run(tmp_path, word):
    (tmp_path / "team.yaml").write_text(f"{ANN}decider: {word}", encoding="utf-8")
    team = read_team(tmp_path / "team.yaml")
    assert team.decider == word
    for make in (
        lambda: TeamFile(tmp_path / "team.yaml").read(),
        lambda: Shape("chain", decider=word).cases([Task("t", "text", "maths", "?")]),
        lambda: e2cam.label(team, [e2cam.make_task("?", "1")], e2cam.Simulated(), out=tmp_path),
    ):
        with pytest.raises(E2camError, match="Did you mean 'vote'"):
            make()
