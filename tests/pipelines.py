"""Pipelines and scripted stages that several test files use."""

import json

from e2cam.io.bundled import PIPELINES
from e2cam.labeling.cam.labeler import CamLabeler
from e2cam.labeling.cam.pipeline import pipeline_from_dict, read_pipeline
from e2cam.llm.calls import Sampling
from e2cam.tasks.task import Task

METAGPT = read_pipeline(PIPELINES / "metagpt.yaml")
RIGHT, WRONG = "def one():\n    return 1", "def one():\n    return 2"
ONE = Task(
    "one",
    "code",
    "code",
    'def one():\n    """Return one."""\n',
    test="def check(f):\n    assert f() == 1  # hidden",
    entry_point="one",
)


def stage(name, reads, fields, **more):
    described = [{"name": field, "description": f"about {field}"} for field in fields.split()]
    if fields == "code":
        described[0]["type"] = "code"
    return {
        "id": name,
        "role": name,
        "prompt": "Go.",
        "reads": reads.split(),
        "fields": described,
    } | more


def declared(**coder):
    """The problem gives a and b, which give c. The coder reads only b and c."""
    stages = [stage("first", "problem", "a b"), stage("second", "first", "c")]
    return {"name": "small", "stages": [*stages, stage("coder", "b second", "code", **coder)]}


SMALL = pipeline_from_dict(declared())


def cam_labeler(pipeline, options, donors=()):
    conditions, samplings = options.conditions("", Sampling(), 0), {"default": Sampling()}
    return CamLabeler(
        "", conditions, pipeline=pipeline, options=options, samplings=samplings, donors=donors
    )


def keys_of(request):
    return list(json.loads(request.schema)["properties"])


def stages_that_break_on(*words):
    """Stages that pass on what they hear. The program is wrong once it has heard all `words`."""

    def script(request):
        system, *_, user = (message.content for message in request.messages)
        heard = sorted({word for word in user.split() if word.startswith("bad_")})
        if keys_of(request) == ["code"]:
            return json.dumps({"code": WRONG if words and set(words) <= set(heard) else RIGHT})
        if keys_of(request) == ["notes"]:
            return json.dumps({"notes": ["a", "b", "c"]})
        if "test data" in system:
            return json.dumps({key: f"bad_{key}" for key in keys_of(request)})
        opening = "fine" if system.startswith("Your stage") else "reworded"
        return json.dumps({key: " ".join([opening, key, *heard]) for key in keys_of(request)})

    return script
