"""Runs a blocking call of the package for a task.

1. The call runs on a worker thread, in a copy of the task's context. Its callbacks run in the task.
2. Cancelling the task cancels the library's call, and no callback begins after that.
3. The task goes on only when the call has ended, so nothing is left running or in use.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import wraps
from queue import SimpleQueue
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from .. import _callbacks, _native
from .._errors import CancelledError, ClosedError
from . import _threads

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_UNSET = object()

current_callback: ContextVar[Callback] = ContextVar("tally.callback")


class Callback:
    """A function that a worker has asked its task to call. While the worker waits for the answer,
    it runs the steps that the function sends it."""

    def __init__(self, job: _Job[Any], function: Callable[[], object]) -> None:
        self._function = function
        self._cancellation = job.cancellation
        self._inbox: SimpleQueue[_threads.Work | None] = SimpleQueue()
        self.answered = False
        self._result: object = None
        self._error: BaseException | None = None

        # What the worker has set, such as the call's span.
        self._variables = [
            (variable, value)
            for variable, value in copy_context().items()
            if job.context.get(variable, _UNSET) is not value
        ]

    def wait(self) -> object:
        while (step := self._inbox.get()) is not None:
            for part in step:
                part()
        if self._error is not None:
            raise self._error
        return self._result

    async def serve(self) -> None:
        variables = [*self._variables, (current_callback, self)]
        tokens = [variable.set(value) for variable, value in variables]
        try:
            result = self._function()
            self._result = await result if inspect.isawaitable(result) else result
        except Exception as error:
            self._error = error
        finally:
            with suppress(ValueError):  # a task that is destroyed has left its context
                for token in tokens:
                    token.var.reset(token)
        self._answer()

    def refuse(self) -> None:
        if not self.answered:
            self._error = CancelledError("the task was cancelled")
            self._answer()

    def _answer(self) -> None:
        self.answered = True
        self._inbox.put(None)

    async def step(self, function: Callable[[], _Result]) -> _Result:
        """Runs `function` on the worker, inside its call. Cancelling a step cancels that call."""
        if self.answered:
            raise ClosedError("the transaction has ended")
        return await _Job(function, self._cancellation).run(self._inbox.put)


class _Job(Generic[_Result]):
    _result: _Result

    def __init__(self, function: Callable[[], _Result], cancellation: _native.Cancellation) -> None:
        self.cancellation = cancellation
        self.context = copy_context()
        self._function = function
        self._loop = asyncio.get_running_loop()
        self._mail: asyncio.Queue[Callback | None] = asyncio.Queue()  # None when the call has ended
        self._callback: Callback | None = None
        self._deferred: list[Callable[[], object]] = []
        self._abandoned = False
        self._error: BaseException | None = None

    # On the worker.

    def _work(self) -> None:
        outer, _callbacks.thread.awaiter = _callbacks.thread.awaiter, self
        try:
            self._result = self.context.copy().run(self.cancellation.run, self._function)
        except BaseException as error:
            self._error = error
        _callbacks.thread.awaiter = outer

    def _post(self, message: Callback | None = None) -> None:
        try:
            self._loop.call_soon_threadsafe(self._mail.put_nowait, message)
        except RuntimeError:  # the loop is closed
            self._abandon()

    def ask(self, function: Callable[[], object]) -> Any:
        callback = self._callback = Callback(self, function)
        if self._abandoned:  # looked at second, so that either this or _abandon refuses it
            callback.refuse()
        else:
            self._post(callback)
        return callback.wait()

    def defer(self, function: Callable[[], object]) -> None:
        self._deferred.append(function)

    # In the task.

    def _abandon(self) -> None:
        self.cancellation.request()
        self._abandoned = True
        if self._callback is not None:
            self._callback.refuse()

    async def run(self, start: Callable[[_threads.Work], None]) -> _Result:
        start((self._work, self._post))
        try:
            while (callback := await self._mail.get()) is not None:
                await callback.serve()
        except BaseException as interruption:
            self._abandon()
            if not isinstance(interruption, GeneratorExit):  # a destroyed task cannot wait
                await self._outwait()
            raise
        finally:
            for function in self._deferred:
                function()
            self._deferred, self._callback = [], None
        if self._error is None:
            return self._result
        try:
            raise self._error
        finally:
            self._error = None  # its traceback refers to this job

    async def _outwait(self) -> None:
        while True:
            with suppress(asyncio.CancelledError):  # the first is raised after this
                if await self._mail.get() is None:
                    self._error = None
                    return


async def run(
    function: Callable[[], _Result], queue: str = "", timeout: float | None = None
) -> _Result:
    """`timeout` bounds the wait for a place in the queue."""
    callback = current_callback.get(None)
    if callback is not None and not callback.answered:
        # A decision's callback must not queue behind the decisions that wait for it.
        return await _Job(function, _native.Cancellation()).run(_threads.start)
    leave = await _threads.admit(queue, timeout)
    try:
        return await _Job(function, _native.Cancellation()).run(_threads.start)
    finally:
        leave()


async def clean_up(function: Callable[[], None]) -> None:
    """Waits for no place, so it begins even in a task that is cancelled again and again."""
    await _Job(function, _native.Cancellation()).run(_threads.start)


def mirror(
    method: Callable[Concatenate[Any, _Arguments], _Result],
) -> Callable[Concatenate[Any, _Arguments], Coroutine[Any, Any, _Result]]:
    """The async form of a blocking method, for a subclass of Mirror."""

    @wraps(method)
    async def call(
        self: Mirror[Any], /, *arguments: _Arguments.args, **options: _Arguments.kwargs
    ) -> _Result:
        timeout: Any = options.get("timeout")
        result: _Result = await self._run(
            lambda: method(self._sync, *arguments, **options),
            method.__name__,
            self._timeout if timeout is None else timeout,
        )
        return result

    return call


class Mirror(Generic[_Result]):
    """The async form of one of the package's objects."""

    def __init__(self, sync: _Result, timeout: float | None = None) -> None:
        self._sync = sync
        self._timeout = timeout

    async def _run(self, function: Callable[[], Any], queue: str, timeout: float | None) -> Any:
        return await run(function, queue, timeout)
