import asyncio
import json
import re

import pytest

from e2cam.hashing import digest, question_digest
from e2cam.tasks.datasets.benchmarks import BENCHMARKS
from e2cam.tasks.datasets.pinned import pinned_rows
from e2cam.tasks.datasets.recorded import RECORDED_MODELS, mmlu_pro_task, recorded_replies
from e2cam.tasks.grading.grader import Grader


@pytest.mark.parametrize(
    ("name", "sizes", "fingerprint"),
    [
        ("gsm8k", {"calibration": 40, "test": 1279, "train": 600, "rest": 719}, "abad30de"),
        ("math", {"test": 454, "holdout": 227, "train": 360, "rest": 361}, "de3c7f74"),
        ("mmlu_pro", {"test": 7864, "holdout": 3932, "train": 600, "rest": 11236}, "0fb4099e"),
    ],
)
def test_splits_are_fixed_and_share_no_question(name, sizes, fingerprint, data_dir):
    splits = BENCHMARKS[name]()
    assert {split: len(splits[split]) for split in sizes} == sizes
    assert digest({split: [t.id for t in splits[split]] for split in splits})[:8] == fingerprint
    questions = {split: {question_digest(t.question) for t in splits[split]} for split in splits}
    for cut in (["train", "rest"], splits.keys() - {"train", "rest"}):
        sides = [questions[split] for split in cut]
        assert len(set().union(*sides)) == sum(map(len, sides))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "models"), [("gsm8k", 12), ("math", 12), ("mmlu_pro", 10)])
def test_the_tasks_are_the_questions_that_every_model_answered(name, models, data_dir):
    splits = BENCHMARKS[name]()
    ours = [question_digest(task.statement) for task in splits["train"] + splits["rest"]]
    answered = [set(recorded_replies(name, model)) for model in RECORDED_MODELS[name]]
    assert len(answered) == models
    assert sorted(ours) == sorted(set.intersection(*answered))


def test_a_reply_is_found_by_its_task(data_dir):
    task = BENCHMARKS["gsm8k"]()["calibration"][0]
    replies = recorded_replies("gsm8k", "gpt-4o-2024-08-06")
    assert replies[question_digest(task.statement)].endswith('"answer": "18"\n}\n```')


# These models often correct a first JSON object in a second, put a whole sum in the `answer` field
# or leave it out. Their published figures count only the first number of the first such field.
UNDERCOUNTED = {
    ("gsm8k", "Phi-3.5-mini-instruct"),
    ("gsm8k", "gemma-2-2b-it"),
    ("math", "Qwen2.5-3B-Instruct"),
}


def opens_with_the_answer(task, reply):
    first = re.search(r'"answer"\s*:\s*"?', reply.replace(",", ""))
    number = first and re.match(r'[^"\n\d]*?(-?\d+(?:\.\d+)?)', first.string[first.end() :])
    return bool(number) and float(number[1]) == float(task.answer)


def replies_and_published_accuracy(name, model, data_dir):
    if name == "mmlu_pro":
        rows = pinned_rows(RECORDED_MODELS[name][model])
        pairs = [(mmlu_pro_task(r), r.get("generated_text", r.get("model_outputs"))) for r in rows]
        return pairs, 100 * sum(row["pred"] == row["answer"] for row in rows) / len(rows)
    splits, replies = BENCHMARKS[name](), recorded_replies(name, model)
    pairs = [(t, replies[question_digest(t.statement)]) for t in splits["train"] + splits["rest"]]
    summary = data_dir / "zeroeval" / f"{'gsm' if name == 'gsm8k' else 'math-l5'}.summary.json"
    if not summary.exists():
        pytest.skip(f"needs ZeroEval's published accuracies in {summary}")
    rows = json.loads(summary.read_bytes())
    return pairs, next(
        float(r["Acc"]) for r in rows if (r["Model"], r["Mode"]) == (model, "greedy")
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "model"),
    [
        (name, model)
        if n == 0 or (name, model) in UNDERCOUNTED
        else pytest.param(name, model, marks=pytest.mark.exhaustive)
        for name, models in RECORDED_MODELS.items()
        for n, model in enumerate(models)
    ],
)
def test_our_accuracy_is_within_a_point_of_the_publishers(name, model, data_dir):
    async def those_right():
        grader = Grader()
        return [pair for pair in pairs if (await grader.grade(*pair)).correct]

    pairs, published = replies_and_published_accuracy(name, model, data_dir)
    right = asyncio.run(those_right())
    if (name, model) in UNDERCOUNTED:
        right = [pair for pair in right if opens_with_the_answer(*pair)]
    assert 100 * len(right) / len(pairs) == pytest.approx(published, abs=1)
