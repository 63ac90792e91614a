"""Runs a coroutine on a loop whose clock jumps over every wait."""

import asyncio
import selectors


class _Loop(asyncio.SelectorEventLoop):
    now = 0.0

    def __init__(self):
        loop = self

        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                loop.now += timeout or 0
                return super().select(0)

        super().__init__(Selector())

    def time(self):
        return self.now


def run_skipping(main):
    with asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(main)
