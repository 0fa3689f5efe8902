"""Seeing inside: a report and an OpenTelemetry span for each call.

A span holds the operation's name, numbers and an error's class. It never holds a message, which
may quote data.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

from . import _native
from ._callbacks import afterwards, perform
from ._errors import Error
from ._reports import FREE, CallReport, Cost, Measured

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

OnReport: TypeAlias = Callable[[CallReport], object] | None

_lists: ContextVar[tuple[list[CallReport], ...]] = ContextVar("tally.reports", default=())


@contextmanager
def reports() -> Iterator[list[CallReport]]:
    """Gathers a report of each call that this thread or task begins inside the block."""
    gathered: list[CallReport] = []
    token = _lists.set((*_lists.get(), gathered))
    try:
        yield gathered
    finally:
        _lists.reset(token)


def _tracing() -> Any:
    """OpenTelemetry's API, if the application has imported it, as it must to collect spans."""
    module = sys.modules.get("opentelemetry.trace")
    return module if hasattr(module, "use_span") else None


@cache
def _tracer() -> Any:
    return _tracing().get_tracer("tally-store", _native.VERSION)


def _tell(on_report: Callable[[CallReport], object], report: CallReport) -> None:
    """A failure here must not make a stored write look failed."""
    try:
        perform(on_report, report)
    except Exception:
        import logging  # slow to load

        logging.getLogger("tally").exception("on_report failed")


class Observation:
    """One call, from its beginning to its report. An endless call has no span, which would make one
    trace of all that happens under it."""

    def __init__(self, operation: str, on_report: OnReport, *, endless: bool = False) -> None:
        self._operation = operation
        self._on_report = on_report
        self._lists = _lists.get()
        self._began = time.perf_counter()
        self._ended = False
        self._span: Any = None
        self.cost = FREE
        self.attempts = 1
        if not endless and (tracing := _tracing()):
            attributes = {"db.system.name": "tally", "db.operation.name": operation}
            self._span = _tracer().start_span(
                f"tally.{operation}", kind=tracing.SpanKind.CLIENT, attributes=attributes
            )

    def run(self, function: Callable[[], _Result]) -> _Result:
        """Charges what `function` uses of a store, but for the calls that are observed apart."""
        outer = _native.swap_usage()
        try:
            try:
                if self._span is None:
                    return function()
                with _tracing().use_span(
                    self._span, record_exception=False, set_status_on_exception=False
                ):
                    return function()
            finally:
                requests, read_units, write_units, attempts = _native.swap_usage(*outer)
                self.cost = Cost(requests, read_units, write_units) if requests else FREE
                self.attempts = max(attempts, 1)
        except BaseException as error:
            self.end(error)
            raise

    def end(self, outcome: object = None, more: Cost = FREE) -> None:
        """`outcome` is the result or the exception. Only the first end counts."""
        if self._ended:
            return
        self._ended = True
        cost = self.cost if more is FREE else self.cost + more
        if isinstance(outcome, (Measured, Error)):
            vars(outcome).update(cost=cost, attempts=self.attempts)
        error = outcome if isinstance(outcome, BaseException) else None
        if self._span is not None:
            self._end_span(cost, error)
        if self._lists or self._on_report is not None:
            seconds = time.perf_counter() - self._began
            report = CallReport(self._operation, cost, self.attempts, seconds, error)
            for gathered in self._lists:
                gathered.append(report)
            if self._on_report is not None:
                afterwards(partial(_tell, self._on_report, report))

    def _end_span(self, cost: Cost, error: BaseException | None) -> None:
        self._span.set_attributes(
            {
                "tally.attempts": self.attempts,
                "tally.requests": cost.requests,
                "tally.read_units": cost.read_units,
                "tally.write_units": cost.write_units,
            }
        )
        if error is not None:
            self._span.set_attribute("error.type", type(error).__name__)
            self._span.set_status(_tracing().StatusCode.ERROR)
        self._span.end()


def observe(
    operation: str, on_report: OnReport, function: Callable[[], _Result], *, endless: bool = False
) -> _Result:
    observation = Observation(operation, on_report, endless=endless)
    result = observation.run(function)
    observation.end(result)
    return result


def observed(
    operation: str,
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """For a method of an object that has `_on_report`."""

    def decorate(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        @wraps(method)
        def run(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
            owner: Any = arguments[0]
            call = partial(method, *arguments, **options)
            endless = operation == "run" and not options.get("until_caught_up")
            return observe(operation, owner._on_report, call, endless=endless)

        return run

    return decorate
