from pathlib import Path

import pytest

from e2cam.hashing import question_digest
from e2cam.labeling.label_file import read_labels
from e2cam.tasks.datasets.recorded import recorded_replies

LABEL = "label llm=recorded dataset=gsm8k dataset.split=train limit=3 out=labels"


def test_each_agent_answers_with_its_own_models_published_reply(e2cam, data_dir):
    e2cam(LABEL, "topology=uneven")
    for label in read_labels(Path("labels")):
        for node in label.team["nodes"]:
            published = recorded_replies("gsm8k", node["model"])
            assert [c.reply.text for c in label.runs[0].calls if c.agent == node["id"]] == [
                published[question_digest(label.question)].strip()
            ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("topology=chain topology.decider=vote llm.model=gemma-2-9b-it", "The team has edges"),
        ("topology=random topology.density=0 llm.model=gemma-2-9b-it", "never recorded"),
        ("topology=star llm.model=gemma2-9b", "Did you mean 'gemma-2-9b-it'"),
        ("topology=star", 'Give each agent a "model"'),
    ],
)
def test_what_cannot_be_replayed_is_refused_with_the_reason(e2cam, data_dir, words, message):
    assert message in e2cam(LABEL, *words.split(), status=1)
