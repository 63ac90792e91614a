import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pipelines import METAGPT, SMALL, declared, stage

from e2cam.errors import E2camError
from e2cam.graph.team import Edge
from e2cam.io.bundled import PIPELINES
from e2cam.labeling.cam.pipeline import pipeline_from_dict, pipeline_to_dict, read_pipeline


@pytest.mark.parametrize(("name", "features"), [("metagpt", 12), ("self_collaboration", 8)])
def test_the_shipped_pipelines_have_the_papers_features(name, features):
    pipeline = read_pipeline(PIPELINES / f"{name}.yaml")
    assert len(pipeline.features) == features
    assert len({field.category for field in pipeline.fields.values()}) == 4
    assert pipeline_from_dict(json.loads(json.dumps(pipeline_to_dict(pipeline)))) == pipeline


def test_the_graph_follows_the_declaration_and_a_loop_adds_no_node():
    looped = pipeline_from_dict(declared(review={"role": "r", "prompt": "p", "rounds": 3}))
    assert {str(edge) for edge in looped.graph.edges} == {
        *("problem -> first", "first -> a", "first -> b"),
        *("a -> second", "b -> second", "second -> c", "b -> coder", "c -> coder"),
    }
    assert "problem" not in METAGPT.coder.reads


def test_a_feature_is_cut_off_when_all_that_it_feeds_is_replaced():
    assert not SMALL.all_reach_the_code({"a", "c"})
    assert all(map(SMALL.all_reach_the_code, [{"a", "b"}, {"b", "c"}, {"a"}]))


def test_readers_of_an_omitted_stage_read_its_inputs():
    assert SMALL.without(["c"]).coder.reads == ("b", "a")
    assert SMALL.without(["a", "b", "c"]).coder.reads == ("problem",)
    assert SMALL.without(["b"]).coder.reads == ("c",)
    hidden = SMALL.without(hidden=[Edge("b", "coder")])
    assert [stage.reads for stage in hidden.stages] == [("problem",), ("a", "b"), ("c",)]


@given(st.sets(st.sampled_from(METAGPT.features)), st.sets(st.sampled_from(METAGPT.readings)))
def test_a_smaller_pipeline_reads_only_what_it_still_writes(omitted, hidden):
    smaller, written = METAGPT.without(omitted, hidden), {"problem"}
    assert set(smaller.features) == set(METAGPT.features) - omitted
    for step in smaller.stages:
        assert set(step.reads) <= written
        written.update(step.names)


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([stage("s", "t", "a"), stage("t", "s", "code")], "give the stage a `review`"),
        ([stage("s", "problem", "plan"), stage("t", "plann", "code")], "Did you mean 'plan'"),
        ([stage("s", "problem", "a a"), stage("t", "s", "code")], "'a' is used twice"),
        ([stage("s", "problem", "a"), stage("t", "s", "b")], "`type: code`"),
        ([stage("s", "problem", "a", backnd="x"), stage("t", "s", "code")], "'backend'"),
        ([stage("t", "problem", "code")], "at least 2"),
        (
            [stage("s", "problem", " ".join(f"f{i}" for i in range(33))), stage("t", "s", "code")],
            "limit of 32 features",
        ),
    ],
)
def test_a_bad_declaration_names_the_file_and_the_fix(tmp_path, stages, message):
    (tmp_path / "p.json").write_text(json.dumps({"stages": stages}))
    with pytest.raises(E2camError, match=rf"p\.json.*{message}"):
        read_pipeline(tmp_path / "p.json")


def test_a_pipeline_from_windows_with_keys_in_another_case(tmp_path):
    text = (PIPELINES / "metagpt.yaml").read_text().replace("type: code", "Type: Code")
    (tmp_path / "metagpt.json").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert read_pipeline(tmp_path / "metagpt.json") == METAGPT
