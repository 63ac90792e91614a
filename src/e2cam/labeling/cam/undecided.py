"""Telling a model that cannot answer from a server that could not be reached."""

from collections.abc import Awaitable
from typing import TypeVar

from e2cam.llm.backend import CallFailedError

_T = TypeVar("_T")
_LASTING = ("unparsable", "cut_off", "overflow")  # asking again would end the same way


async def unless_unusable(job: Awaitable[_T]) -> _T | None:
    """None where no usable reply can be had. Other failures pass on, and a rerun retries them."""
    try:
        return await job
    except CallFailedError as error:
        if error.kind in _LASTING:
            return None
        raise
