import asyncio

import pytest

from e2cam.errors import E2camError
from e2cam.hashing import digest
from e2cam.tasks.datasets.benchmarks import load_benchmark
from e2cam.tasks.datasets.sources import dataset_named
from e2cam.tasks.grading.grader import Grader


def by_id(name):
    splits = (load_benchmark(name, split) for split in ("calibration", "test"))
    return {task.id: task for tasks in splits for task in tasks}


@pytest.mark.parametrize(
    ("name", "size", "fingerprint"),
    [
        ("aqua", 214, "1dc189c0"),
        ("gsm8k", 1279, "8e6ed10f"),
        ("multiarith", 560, "5af91dcc"),
        ("svamp", 960, "be690baf"),
        ("mmlu", 153, "b8cd30de"),
        ("humaneval", 121, "3a268264"),
    ],
)
def test_splits_are_fixed_and_share_no_question(name, size, fingerprint, data_dir):
    calibration = load_benchmark(name, "calibration")
    test = load_benchmark(name, "test")
    assert (len(calibration), len(test)) == (40, size)
    assert not {task.question for task in calibration} & {task.question for task in test}
    ids = [task.id for task in calibration + test]
    assert len(set(ids)) == len(ids)
    assert digest(ids)[:8] == fingerprint  # a changed split would orphan users' labels


@pytest.mark.parametrize(("name", "size"), [("aqua", 254), ("gsm8k", 7473), ("mmlu", 13933)])
def test_held_out_tasks_are_in_neither_split(name, size, data_dir):
    held_out, others = load_benchmark(name, "holdout"), by_id(name)
    assert len({task.id for task in held_out} - others.keys()) == len(held_out) == size
    assert not {task.question for task in held_out} & {task.question for task in others.values()}


def test_a_benchmark_with_no_spare_tasks_says_so(data_dir):
    with pytest.raises(E2camError, match="svamp has no held-out tasks"):
        load_benchmark("svamp", "holdout")


@pytest.mark.parametrize("name", ["aqua", "gsm8k", "multiarith", "svamp", "mmlu"])
def test_the_gold_answer_is_graded_right(name, data_dir):
    async def wrongly_graded():
        grader, wrong = Grader(), []
        for task in by_id(name).values():
            replies = [f"Answer: {task.answer}"]
            if task.choices:
                text = task.choices["ABCDE".index(task.answer)].replace("\n", " ")
                replies += [f"Answer: {text}", f"**Answer:** {task.answer}) {text}"]
            wrong += [reply for reply in replies if not (await grader.grade(task, reply)).correct]
        return wrong

    assert asyncio.run(wrongly_graded()) == []


def test_known_faults_are_mended(data_dir):
    assert by_id("svamp")["svamp/chal-680"].answer == "5"
    assert by_id("gsm8k")["gsm8k/146"].answer == "2125"
    assert by_id("aqua")["aqua/29"].choices[0] == "59"


def test_an_unknown_benchmark_gets_a_suggestion():
    with pytest.raises(E2camError, match="Did you mean 'gsm8k'"):
        dataset_named("gsm8")
