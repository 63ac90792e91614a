"""The `e2cam` program: picks the command, and turns every expected error into one message."""

import errno
import io
import os
import select
import sys
from collections.abc import Sequence
from typing import NoReturn

from e2cam import __version__
from e2cam.io.signals import on_sigterm

COMMANDS = {
    "demo": "label, train and evaluate with a small model on this machine",
    "design": "fit a topology designer",
    "label": "measure what each edge and agent of a team contributes",
    "train": "distil labels into an explainer",
    "evaluate": "compare unpruned, explainer-pruned and randomly pruned teams",
    "calibrate": "pick the budget that saves most within a stated loss of accuracy",
    "explain": "prune one team for one question, and write a page that shows why",
    "serve": "be a program's OpenAI-style endpoint, and prune its calls as they come",
    "merge": "join the shards of a labelling or an evaluation",
    "reproduce": "make one of the paper's tables, running the stages that are missing",
    "pack": "put a table's calls, networks and records in one file",
    "rebuild": "print a packed table again, with no model",
    "agreement": "report how well two labellings of the same graphs agree",
    "grade": "grade recorded replies",
    "bench": "measure e2cam itself",
}
_STDOUT = 1
_USAGE = "\n".join(
    [
        "usage: e2cam COMMAND [key=value ...]\n",
        *(f"  {name:11}{summary}" for name, summary in COMMANDS.items()),
        "\n`e2cam COMMAND --help` gives its settings and an example.",
    ]
)


def main(argv: Sequence[str] | None = None) -> None:
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help", "--version"):
        print(__version__ if command == "--version" else _USAGE)
        return

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an ASCII locale must not lose a job's report

    try:
        with on_sigterm():
            _run(command, arguments)
    except KeyboardInterrupt:
        _exit(130, "Stopped. Finished work is saved, and the same command resumes.")


def _run(command: str, arguments: Sequence[str]) -> None:
    from e2cam.cli.launch import launch
    from e2cam.errors import E2camError, TasksFailedError, suggest

    try:
        if command not in COMMANDS:
            raise E2camError(f"There is no command {command!r}. {suggest(command, COMMANDS)}")
        launch(command, arguments)
    except TasksFailedError as error:
        _exit(3, str(error))
    except E2camError as error:
        _exit(1, f"Error: {error}")
    except UnicodeEncodeError as error:  # from a name whose bytes the locale could not read
        near = error.object[max(0, error.start - 40) : error.end + 20]
        _exit(
            1,
            f"Error: {near!a} is not text in this locale. If it is UTF-8, set PYTHONUTF8=1 and "
            "repeat the command. If not, rename or retype it.",
        )
    except OSError as error:
        if error.errno == errno.EPIPE and _reader_has_left():
            os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT)  # Python flushes again at exit
            raise SystemExit(141) from None
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _exit(1, f"Error: {error}. Free some disk space, and the same command resumes.")
        _exit(1, f"Error: {error}. Check the path, its permissions and the free disk space.")


def _reader_has_left() -> bool:
    """As after `| head`, which is no fault to report."""
    poll = select.poll()
    poll.register(_STDOUT, select.POLLERR)
    return bool(poll.poll(0))


def _exit(status: int, message: str) -> NoReturn:
    print(message, file=sys.stderr)
    raise SystemExit(status)
