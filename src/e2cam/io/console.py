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
