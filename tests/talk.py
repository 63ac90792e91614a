"""A loopback model whose every reply names its speaker, so that requests show who heard whom."""

import re
from pathlib import Path

EXPLAINER = Path(__file__).parent / "samples" / "explainer-1"
NO_TRACING = {
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
}


def speaker(body):
    """The first word of a role, or "decider"."""
    role = re.match(r"Your role: (\w+)", body["messages"][0]["content"])
    return role[1].lower() if role else "decider"


def heard(body):
    return re.findall(r"<(\w+) says>", body["messages"][1]["content"])


def respond(body):
    """Only the planner and those who hear from it, however indirectly, get the answer 4."""
    knows = speaker(body) == "planner" or "Answer: 4" in body["messages"][1]["content"]
    return f"<{speaker(body)} says> Answer: {4 if knows else 5}"
