"""Prints what jobs say, and their warnings."""

import logging

from e2cam.errors import E2camError


class TasksFailedError(E2camError):
    """The job ran to its end and wrote its results, but some tasks failed."""


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), flush=True)


def print_messages() -> None:
    says, warnings = logging.getLogger("e2cam.says"), logging.getLogger("e2cam")
    says.handlers, says.propagate = [_Printer()], False
    says.setLevel(logging.INFO)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("Warning: %(message)s"))
    warnings.handlers, warnings.propagate = [handler], False
