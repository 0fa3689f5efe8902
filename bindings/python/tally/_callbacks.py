"""The user's functions, as the library calls them."""

from __future__ import annotations

from collections.abc import Callable
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import TypeVar

_Result = TypeVar("_Result")


def call(function: Callable[..., _Result], *arguments: object) -> _Result:
    """Refuses an async function. Calling one does none of its work, which would pass for done."""
    result = function(*arguments)
    if isinstance(result, CoroutineType):
        result.close()
        raise TypeError(f"{result.__qualname__} is async, and Tally calls only plain functions")
    return result


def perform(function: Callable[..., _Result], *arguments: object) -> _Result:
    """As `call`, for a function that is called for its effect. A generator would have none."""
    result = call(function, *arguments)
    if isinstance(result, (GeneratorType, AsyncGeneratorType)):
        raise TypeError(f"{result.__qualname__} is a generator, so calling it does nothing")
    return result
