"""What a job tells its user. The commands print it, and a program sees it at logging.INFO."""

import logging

from rich.console import Console, RenderableType

_log = logging.getLogger("e2cam.says")


def say(message: RenderableType) -> None:
    if not isinstance(message, str):
        console = Console(force_jupyter=False)
        console.width = console.width if console.is_terminal else 160
        with console.capture() as captured:
            console.print(message)
        message = captured.get().removesuffix("\n")
    _log.info("%s", message)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), flush=True)


def print_messages() -> None:
    """As a command does: what jobs say on standard output, and warnings on standard error."""
    _log.handlers, _log.propagate = [_Printer()], False
    _log.setLevel(logging.INFO)
    warnings, handler = logging.getLogger("e2cam"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("Warning: %(message)s"))
    warnings.handlers, warnings.propagate = [handler], False


class Warnings(list[str]):
    """Each is logged once, and kept for the record of a job."""

    def warn(self, text: str) -> None:
        if text not in self:
            self.append(text)
            logging.getLogger("e2cam").warning("%s", text)
