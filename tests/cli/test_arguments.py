import logging
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from e2cam import Result
from e2cam.cli import launch
from e2cam.cli.arguments import parse_flags, read_settings
from e2cam.settings import Section
from e2cam.workflows.command import CommandSettings

QUESTIONS = [
    'Ann has 3, Bob has 4: who\'s got "more"?',
    "${x} and ${oc.env:HOME} cost $5 \\${y}",
    "'quoted'",
    "\\frac{1}{2} = [a, b]\nsecond line ends in \\",
    "007",
    "???",
    "null",
    "range(3)",
    " é ",
]


class Asking(Section):
    question: str


def test_a_question_arrives_as_it_was_typed(tmp_path, monkeypatch):
    received = []

    def run(settings: Asking):
        return Result(received.append(settings.question))

    command = SimpleNamespace(run=run)
    monkeypatch.setitem(sys.modules, "e2cam.workflows.ask", command)
    monkeypatch.setattr("e2cam.workflows.config.CONF", tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ask.yaml").write_text(
        "defaults:\n  - override hydra/job_logging: none\n  - override hydra/hydra_logging: none\n"
    )
    for question in QUESTIONS:
        launch.launch("ask", [f"question={question}"])
    launch.launch("ask", ["-m", f"question={QUESTIONS[0]}"])
    assert received == [*QUESTIONS, QUESTIONS[0]]


@pytest.mark.parametrize(
    ("typed", "nearest"),
    [
        ("+sede=1", "seed"),
        ("+llm.sampling.temprature=1", "llm.sampling.temperature"),
        ("labeler=cam +labeler.max_sise=1", "labeler.max_size"),
        ("llm.top_k=1", "llm.sampling.top_k"),
        ("pipline=metagpt", "pipeline"),
        ("+llm@backends.large=server backends.large.modle=x", "backends.large.model"),
        ("-m hydra/lancher=ray", "hydra/launcher"),
    ],
)
def test_a_misspelt_key_gets_the_nearest_right_one(e2cam, typed, nearest):
    assert f"Did you mean {nearest!r}?" in e2cam(f"label llm=simulated {typed}", status=1)


def test_a_key_of_another_option_names_it(e2cam):
    assert "belongs to labeler=paper" in e2cam("label labeler.paired=true", status=1)
    assert "belongs to llm=server" in e2cam("label llm.base_url=URL", status=1)
    assert "belongs to labeler=fast" in e2cam("evaluate labeler.joint=false", status=1)


def test_credentials_are_stripped_from_every_url():
    class WithServers(CommandSettings):
        llm: dict

    urls = ["http://ann:secret@a:1/v1", "http://b:2/v1?key=secret"]
    config = WithServers(llm={"base_url": urls}).config
    assert config["llm"]["base_url"] == ["http://a:1/v1", "http://b:2/v1"]


def test_an_error_is_one_message_that_does_not_repeat_the_command(e2cam):
    output = e2cam("label llm=server llm.base_url=http://ann:secret@localhost shards=2", status=1)
    assert output.startswith("Error: ")
    assert "secret" not in output


@pytest.mark.parametrize("sweep", ["-m", "hydra.mode=MULTIRUN", "-m hydra/sweeper=basic"])
@pytest.mark.parametrize(
    "keyed",
    [
        ["llm=server", "llm.base_url=http://ann:secret@localhost"],
        ["llm=server", "llm.base_url=http://localhost/v1?key=secret"],
        ["llm.command=[no-such-program,--api-key,secret]"],
        ["llm.command=[no-such-program,--api-key=secret]"],
        ["llm.command=no-such-program --hf-token secret"],
    ],
)
def test_a_stopped_sweep_names_its_job_and_no_key(e2cam, sweep, keyed):
    output = e2cam(f"label {sweep} shards=2 seed=41,42", *keyed, status=1)
    assert "seed=41" in output
    assert "secret" not in output


def test_hydras_flags_may_stand_anywhere(e2cam):
    output = e2cam("label --cfg job labeler=paper labeler.paired=true --resolve seed=7")
    assert {"  paired: true", "seed: 7"} <= set(output.splitlines())
    assert "paired: true" in e2cam("label labeler.paired=true --cfg job --package labeler")


def write_config(name, *defaults, body=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(f"defaults: [{', '.join(defaults)}, _self_]\n{body}")


def test_configs_are_found_by_folder_and_by_name(e2cam):
    write_config("my configs/llm/mine.yaml", "simulated", body="world: 7")
    small = "label", "{override dataset: synthetic}"
    write_config("conf/small.yaml", *small, body="limit: 2\ndry_run: true")
    output = e2cam("label llm=mine --config-name small --config-dir", "my configs")
    assert "2 of 2 graphs" in output
    assert "world: 7" in e2cam("label --cfg job -cn small llm=mine -cd", "my configs")
    assert "mine" in e2cam("label --help -cd", "my configs")
    assert "There is no folder gone" in e2cam("label -cd gone", status=1)
    assert "Cannot find primary config 'gone'" in e2cam("label -cn gone", status=1)


def test_a_named_config_may_ask_for_a_sweep_and_choose_its_launcher(e2cam):
    sweep = "dry_run: true\nhydra: {mode: MULTIRUN, sweeper: {params: {++limit: '1,2'}}}"
    write_config("conf/both.yaml", "label", body=sweep)
    output = e2cam("label -cn both llm=simulated dataset=synthetic")
    assert ("1 of 1 graphs" in output, "2 of 2 graphs" in output) == (True, True)
    write_config("conf/saved.yaml", "label", "{override hydra/launcher: submitit_local}")
    keyed = "llm.base_url=http://ann:secret@127.0.0.1/v1 hydra.launcher.none=1"
    assert "holds a key" in e2cam(f"label -m -cn saved {keyed}", status=1)


def test_info_describes_the_config_and_runs_nothing(e2cam, monkeypatch):
    root = logging.getLogger()  # which Hydra sets up to print
    monkeypatch.setattr(root, "handlers", [])
    level = root.level
    try:
        assert "llm: simulated" in e2cam("label --info defaults-tree llm=simulated")
    finally:
        root.setLevel(level)
    assert not Path("runs").exists()
    flags = parse_flags("label", ["--info", "seed=1"])
    assert (flags.info, flags.settings) == ("all", ["seed=1"])


@pytest.mark.parametrize("key", ["out", "explainer", "labels", "shards", "task_id", "graph_id"])
def test_a_name_that_looks_like_a_number_keeps_its_spelling(key):
    def read(value):
        (word,), _ = read_settings([f"{key}={value}"], is_sweep=False)
        return OverridesParser.create().parse_override(word).value()

    names = ["2026_01_05", "1.10", "12e345", "nan"]
    assert list(map(read, names)) == names
    assert read("8") == 8  # unquoted, since a sweep's folders are named after its overrides


def test_an_unknown_flag_gives_status_2_and_repeats_no_key(e2cam):
    output = e2cam("label --api-key=secret", status=2)
    assert ("unrecognized arguments" in output, "secret" in output) == (True, False)


def test_output_that_nobody_reads_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-u", "-m", "e2cam", "label", "--help"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
