"""What `topology=program` chooses."""

import re
from collections.abc import Awaitable
from dataclasses import KW_ONLY
from os.path import isfile
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator

from e2cam.designers.topology import Topology
from e2cam.errors import E2camError
from e2cam.graph.function import AnyFunction, Function, versioned
from e2cam.hashing import digest
from e2cam.proxy.launch import run_command, run_function
from e2cam.runtime.functions import check_function
from e2cam.settings import Count, checked


def _command(value: Any) -> str | Function:
    if isinstance(value, str):
        return value
    check_function(function := versioned(value), "question", "url")
    return function


@checked
class Program(Topology):
    """A command that reads the question and prints the answer, or `function(question, url)`."""

    name = "program"

    command: Annotated[str | AnyFunction, PlainValidator(_command), PlainSerializer(str)]
    _: KW_ONLY
    survey: Count = 20  # tasks on which its agents and messages are found
    call_limit: Count = 100  # in one run; with more, it counts as looping
    timeout: Annotated[float, Field(gt=0, exclude=True)] = 120.0  # seconds with no call: it hangs
    concurrency: Annotated[Count, Field(exclude=True)] = 8  # runs at once

    def cases(self, tasks: object) -> Any:
        raise E2camError("This command runs no program. Give labels= in place of topology=.")

    @property
    def version(self) -> str:
        """A command's follows the files that it names, but not those that they import."""
        if not isinstance(self.command, str):
            return str(self.command)
        files = filter(isfile, re.findall(r"[^\s'\";&|]+", self.command))
        return f"command@{digest(self.command, [Path(f).read_bytes().hex() for f in files])[:12]}"

    def launch(self, question: str, url: str) -> Awaitable[str]:
        if isinstance(self.command, str):
            return run_command(self.command, question, url)
        return run_function(versioned(self.command).call, question, url)
