import json
from pathlib import Path

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from e2cam.errors import E2camError
from e2cam.labeling.cam.pipeline import read_pipeline

SAMPLE = Path(__file__).parents[1] / "samples" / "pipeline-1.yaml"
LINES = SAMPLE.read_text().splitlines()


def read(folder, content):
    (folder / "pipeline.txt").write_bytes(content)
    return read_pipeline(folder / "pipeline.txt")


@settings(max_examples=20)
@given(
    st.sampled_from([yaml.safe_dump, json.dumps, lambda data: json.dumps(data, indent="\t")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_a_pipeline_reads_back_however_it_is_saved(tmp_path_factory, dump, encoding, end):
    content = dump(yaml.safe_load(SAMPLE.read_text())).replace("\n", end).encode(encoding)
    assert read(tmp_path_factory.getbasetemp(), content) == read_pipeline(SAMPLE)


def test_one_name_needs_no_list_and_a_blank_key_has_its_default(tmp_path):
    text = SAMPLE.read_text().replace("[problem]", "problem\n    backend:")
    assert read(tmp_path, text.encode()) == read_pipeline(SAMPLE)


@settings(max_examples=60)
@given(st.integers(0, len(LINES) - 1), st.sampled_from(["", "{0}\n{0}", " {0}", "{0}:", "{0} [1]"]))
def test_a_slip_gives_a_pipeline_or_a_message_that_names_it(tmp_path_factory, number, slip):
    lines = [*LINES[:number], slip.format(LINES[number]), *LINES[number + 1 :]]
    try:
        outcome = len(read(tmp_path_factory.getbasetemp(), "\n".join(lines).encode()).stages) == 2
    except E2camError as error:
        outcome = "pipeline.txt" in str(error)
    assert outcome
