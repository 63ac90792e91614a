"""SIGTERM stops a command as Ctrl-C does."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_sigterm(handler: Callable[..., object] = signal.default_int_handler) -> Iterator[None]:
    """A launcher keeps its own handler, with which it requeues or retries the job."""
    current = signal.getsignal(signal.SIGTERM)
    is_taken = callable(current) and current is not signal.default_int_handler
    if is_taken or threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
