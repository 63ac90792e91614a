import pytest

from e2cam.errors import E2camError
from e2cam.hashing import digest, question_digest
from e2cam.tasks.datasets.benchmarks import BENCHMARKS
from e2cam.tasks.datasets.recorded import RECORDED_MODELS, recorded_replies


@pytest.mark.parametrize(
    ("name", "sizes", "fingerprint"),
    [
        ("gsm8k", {"calibration": 40, "test": 1279, "train": 600, "rest": 719}, "abad30de"),
        ("math", {"test": 454, "holdout": 227, "train": 360, "rest": 361}, "de3c7f74"),
        ("mmlu_pro", {"test": 7864, "holdout": 3932, "train": 600, "rest": 11236}, "0fb4099e"),
    ],
)
def test_splits_are_fixed_and_share_no_question(name, sizes, fingerprint, data_dir):
    splits = BENCHMARKS[name].load(data_dir)
    assert {split: len(splits[split]) for split in sizes} == sizes
    assert digest({split: [t.id for t in splits[split]] for split in splits})[:8] == fingerprint
    questions = {split: {question_digest(t.question) for t in splits[split]} for split in splits}
    for cut in (["train", "rest"], splits.keys() - {"train", "rest"}):
        sides = [questions[split] for split in cut]
        assert len(set().union(*sides)) == sum(map(len, sides))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "models"), [("gsm8k", 12), ("math", 12), ("mmlu_pro", 10)])
def test_the_tasks_are_the_questions_that_every_model_answered(name, models, data_dir):
    splits = BENCHMARKS[name].load(data_dir)
    ours = [question_digest(task.statement) for task in splits["train"] + splits["rest"]]
    answered = [set(recorded_replies(name, model, data_dir)) for model in RECORDED_MODELS[name]]
    assert len(answered) == models
    assert sorted(ours) == sorted(set.intersection(*answered))


def test_a_reply_is_found_by_its_task(data_dir):
    task = BENCHMARKS["gsm8k"].load(data_dir)["calibration"][0]
    replies = recorded_replies("gsm8k", "gpt-4o-2024-08-06", data_dir)
    assert replies[question_digest(task.statement)].endswith('"answer": "18"\n}\n```')


def test_an_unknown_model_gets_a_suggestion():
    with pytest.raises(E2camError, match="Did you mean 'gemma-2-9b-it'"):
        recorded_replies("gsm8k", "gemma-2-9b", None)
