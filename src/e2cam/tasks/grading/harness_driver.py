"""The script that the harness runs inside the sandbox. It can import nothing from e2cam."""

import json
import os
import random
import sys
from types import ModuleType

READY = "ready\n"  # a failure before this is written is not the program's


def outcome(prompt: str, program: str, test: str, entry_point: str) -> str:
    # Not "__main__", so that the program's own demonstration stays out of the test.
    module = sys.modules["solution"] = ModuleType("solution")
    names = vars(module)
    try:
        random.seed(0)
        exec(compile(prompt, "<prompt>", "exec"), names)
        names.pop(entry_point, None)
        exec(compile(program, "<solution>", "exec"), names)
        if entry_point not in names:
            return f"{entry_point} is not defined"
        # The tests get a copy, because the program may have a `check` of its own.
        test_names = dict(names)
        random.seed(0)
        exec(compile(test, "<test>", "exec"), test_names)
        if test_names.get("check") is not names.get("check"):
            test_names["check"](names[entry_point])
    except SystemExit:
        return "exited early"
    except BaseException as error:
        return describe(error)
    return "passed"


def describe(error: BaseException) -> str:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    in_test = trace is not None and trace.tb_frame.f_code.co_filename == "<test>"
    if trace and in_test and isinstance(error, AssertionError):
        return f"failed the assertion on line {trace.tb_lineno}"
    return f"raised {type(error).__name__}"


def main() -> None:
    job = json.load(sys.stdin)
    token, channel = job.pop("token"), os.dup(1)
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123 - pathlib is slow to import
        os.dup2(nothing.fileno(), 0)  # the program must not read the token again
    os.write(channel, READY.encode())
    os.write(channel, f"{token}{outcome(**job)}\n".encode())
    os._exit(0)  # do not wait for the program's threads


if __name__ == "__main__":
    main()
