"""Progress of LLM calls: a bar in a terminal, and a line now and then in a log."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import timedelta
from itertools import count

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from e2cam.llm.client import Usage

_TICK = 0.25
_TICKS_PER_LOG_LINE = 120


def progress_bar() -> Progress:
    """A bar that is followed by its task's `status` field."""
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}"),
        BarColumn(bar_width=16),
        TaskProgressColumn(),
        TextColumn("{task.fields[status]}"),
        console=console,
        disable=not console.is_terminal,
        transient=True,
        speed_estimate_period=300,
    )


@asynccontextmanager
async def call_progress(
    title: str, usage: Usage, total: int, done: Callable[[], int] | None
) -> AsyncIterator[None]:
    """`total` counts every request, whether the model or the store answers it.

    Where their number is not known, `done` counts something else.
    """
    earlier = usage.received + usage.hits  # those of the command's earlier stages
    with progress_bar() as bar:
        row = bar.add_task(title, total=total, status="")

        async def tick() -> None:
            for ticks in count(1):
                await asyncio.sleep(_TICK)
                bar.update(row, completed=done() if done else usage.received + usage.hits - earlier)
                seconds = bar.tasks[0].time_remaining
                left = "?" if seconds is None else timedelta(seconds=round(seconds))
                tokens = usage.prompt_tokens + usage.completion_tokens
                text = f"{usage.sent:,} calls, {usage.hits:,} hits, {tokens:,} tokens, {left} left"
                bar.update(row, status=text)
                if bar.disable and ticks % _TICKS_PER_LOG_LINE == 0:
                    bar.console.print(f"{title}: {text}")

        ticking = asyncio.create_task(tick())
        try:
            yield
        finally:
            ticking.cancel()


def usage_text(usage: Usage, models: str) -> str:
    text = (
        f"Sent {usage.sent:,} calls to {models}, for "
        f"{usage.prompt_tokens:,} prompt and "
        f"{usage.completion_tokens:,} reply tokens. The store answered {usage.hits:,}."
    )
    if usage.cached_tokens:
        share = usage.cached_tokens / usage.prompt_tokens
        text += f" The prefix cache held {share:.0%} of the prompt tokens."
    if usage.uncounted:
        text += f" The tokens of {usage.uncounted:,} of those sent are unknown, and left out."
    if usage.retries or usage.cut_off:
        text += f" Retries: {usage.retries:,}. New replies cut off: {usage.cut_off:,}."
    return text
