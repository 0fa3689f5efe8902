"""Counters in the user's own transaction, at any isolation level. This follows the rules of
src/engines/postgres/registers/counters.h, as does bindings/node/lib/pg/counter.js."""

from __future__ import annotations

import operator
import re
from typing import Any

from .._errors import (
    ConflictError,
    CounterOverflowError,
    InvalidError,
    NotReadyError,
    UnsupportedError,
)
from ._drivers import check_connection, query, sqlstate_of

_NEWEST_FORMAT = 2
_MAX_NAME_BYTES = 512
_MAX_NAME_AND_KEY_BYTES = 1000

# No name is this long, so a prefix and this sort after every name with that prefix.
_AFTER_ALL = "\U0010ffff" * (_MAX_NAME_BYTES // 4 + 1)

_MISSING = "Tally's tables are missing: run `tally migrate`, or give the option `schema`"
_IMPORTING = "the store has an unfinished import: wait for it, or run it again"

# now() is the time at which a transaction began.
_IN_SAME_TRANSACTION = "CAST(now() AS text) = {began}"

# Only DSQL has this table.
FIND_DSQL = (
    "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " WHERE n.nspname = 'sys' AND c.relname = 'jobs'"
)


def _check_name(name: object, what: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"{what} must be a str, not {type(name).__name__}")
    if not name:
        raise InvalidError(f"{what} must not be empty")
    if re.search("[\0-\x1f\x7f-\x9f\ud800-\udfff]", name):
        raise InvalidError(f"{what} has a control character or a surrogate")
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise InvalidError(f"{what} is longer than {_MAX_NAME_BYTES} bytes")
    return name


def schema_prefix(schema: str | None) -> str:
    return "" if schema is None else '"' + _check_name(schema, "schema").replace('"', '""') + '".'


def _fits(number: int) -> bool:
    return -(2**63) <= number < 2**63


def _check_number(number: int, what: str) -> int:
    if isinstance(number, bool):
        raise TypeError(f"{what} must be an int, not bool")
    if not _fits(number := operator.index(number)):
        raise InvalidError(f"{what} must fit a signed 64-bit integer")
    return number


class _Call:
    """One call on the tables of a store."""

    def __init__(self, connection: Any, schema: str | None) -> None:
        check_connection(connection)
        self._connection = connection
        prefix = schema_prefix(schema)
        self._tables = {
            "counters": prefix + "_blocks_counters",
            "entries": prefix + "_tally_entries",
            "log": prefix + "_tally_log",
        }
        self._format, self._head, self._began = self._read_head_row()

    def _query(self, template: str, **values: object) -> list[tuple[Any, ...]]:
        return query(self._connection, template, self._tables, values)

    def _read_head_row(self) -> tuple[int, int, str]:
        try:
            rows = self._query(
                "SELECT format, head, import_id, CAST(now() AS text) FROM {log} WHERE id = 1"
            )
        except Exception as error:
            if sqlstate_of(error) in ("42P01", "3F000"):
                raise NotReadyError(_MISSING) from error
            raise
        if not rows:
            raise NotReadyError(_MISSING)
        [(version, head, import_id, began)] = rows
        if version > _NEWEST_FORMAT:
            raise UnsupportedError(f"the store has format {version}: upgrade tally-store")
        if import_id != 0:
            raise NotReadyError(_IMPORTING)
        return version, head, began

    def _require_keys(self, what: str) -> None:
        if self._format < 2:
            raise NotReadyError(f"{what} needs format 2: run `tally migrate`")

    def _insert(self, name: str, by: int, on_conflict: str) -> int | None:
        """Makes the call's first write, but only in the transaction that read the head row."""
        template = (
            "INSERT INTO {counters} AS c (name, value)"
            " SELECT CAST({name} AS text), CAST({by} AS bigint)"
            " FROM {log} WHERE id = 1 AND import_id = 0"
            f" AND {_IN_SAME_TRANSACTION} ON CONFLICT (name) {on_conflict} RETURNING value"
        )
        try:
            rows = self._query(template, name=name, by=by, began=self._began)
        except Exception as error:
            if sqlstate_of(error) == "22003":
                raise CounterOverflowError(f'counter "{name}" would overflow') from error
            raise
        return rows[0][0] if rows else None

    def _check_unchanged(self) -> None:
        """Raises if there is a reason that `_insert` wrote nothing."""
        if self._read_head_row()[2] != self._began:
            raise InvalidError(
                "a counter must be changed inside a transaction, or a failure after it would leave "
                "a gap: use with_retry, or turn autocommit off"
            )

    def _exclude_import(self, name: str) -> None:
        """An import may begin only in an empty store, and cannot see this transaction. So a store's
        first counter also writes the head row, as the import does."""
        template = (
            "UPDATE {log} SET head = 0 WHERE id = 1 AND head = 0"
            " AND NOT EXISTS (SELECT 1 FROM {counters} WHERE name <> {name}) RETURNING import_id"
        )
        if self._head == 0 and self._query(template, name=name) not in ([], [(0,)]):
            raise NotReadyError(_IMPORTING)

    def _lock(self, name: str) -> tuple[int, bool]:
        """Holds the counter's row. Gives its value, and whether it had to be created."""
        template = (
            "UPDATE {counters} SET value = value WHERE name = {name}"
            f" AND {_IN_SAME_TRANSACTION} RETURNING value"
        )
        while self._insert(name, 0, "DO NOTHING") is None:
            if rows := self._query(template, name=name, began=self._began):
                return rows[0][0], False
            self._check_unchanged()  # or else a rival has just deleted it
        self._exclude_import(name)
        return 0, True

    def _delete_row(self, name: str) -> None:
        self._query("DELETE FROM {counters} WHERE name = {name}", name=name)

    def add(self, name: str, by: int) -> int:
        total = self._insert(name, by, "DO UPDATE SET value = c.value + excluded.value")
        if total is None:
            self._check_unchanged()
            raise NotReadyError(_IMPORTING)
        if total == by:
            self._exclude_import(name)
        return total

    def add_checked(
        self, name: str, by: int, key: str | None, least: int | None, most: int | None
    ) -> int:
        if key is not None:
            self._require_keys("a counter's key")
        value, is_new = self._lock(name)
        entry = f"{name}\t{key}"
        lookup = "SELECT value, detail FROM {entries} WHERE space = 1 AND name = {entry}"
        if key is not None and (known := self._query(lookup, entry=entry)):
            [(first, step)] = known
            if step != by:
                raise InvalidError(f'key "{key}" of counter "{name}" was used to add {step}')
            return int(first)
        total = value + by
        is_below = least is not None and total < least
        if is_below or (most is not None and total > most):
            if is_new:
                self._delete_row(name)
            bound = f"below the min {least}" if is_below else f"above the max {most}"
            raise ConflictError(f'counter "{name}" is {value}, and {total} would be {bound}')
        if not _fits(total):
            raise CounterOverflowError(f'counter "{name}" would overflow')
        self._query(
            "UPDATE {counters} SET value = {total} WHERE name = {name}", name=name, total=total
        )
        if key is not None:
            template = (
                "INSERT INTO {entries} (space, name, value, detail)"
                " VALUES (1, {entry}, {total}, {by})"
            )
            self._query(template, entry=entry, total=total, by=by)
        return total

    def delete(self, name: str) -> None:
        self._require_keys("deleting a counter")
        self._lock(name)
        template = "DELETE FROM {entries} WHERE space = 1 AND name >= {first} AND name < {end}"
        self._query(template, first=name + "\t", end=name + "\n")
        self._delete_row(name)

    def current(self, name: str) -> int:
        rows = self._query("SELECT value FROM {counters} WHERE name = {name}", name=name)
        return rows[0][0] if rows else 0

    def starting_with(self, prefix: str) -> dict[str, int]:
        # DSQL has only the order of bytes, and to name a collation could cost the use of the key.
        name = "name" if self._query(FIND_DSQL) else 'name COLLATE "C"'
        template = (
            "SELECT name, value FROM {counters}"
            f" WHERE {name} >= {{first}} AND {name} < {{end}} ORDER BY {name}"
        )
        return dict(self._query(template, first=prefix, end=prefix + _AFTER_ALL))


class Counter:
    """A counter whose changes commit, or roll back, with the connection's transaction. With
    autocommit they raise InvalidError. The driver's own errors are passed on."""

    def __init__(self, connection: Any, name: str, schema: str | None) -> None:
        self._connection = connection
        self._schema = schema
        self.name = _check_name(name, "a counter's name")

    def next(
        self, by: int = 1, *, key: str | None = None, min: int | None = None, max: int | None = None
    ) -> int:
        """As tally.Counter.next. The sum holds only once the transaction has committed."""
        by = _check_number(by, "the step")
        least = None if min is None else _check_number(min, "min")
        most = None if max is None else _check_number(max, "max")
        if least is not None and most is not None and least > most:
            raise InvalidError(f"min {least} is above max {most}")
        if (
            key is not None
            and len((self.name + _check_name(key, "key")).encode()) > _MAX_NAME_AND_KEY_BYTES
        ):
            raise InvalidError(f"a counter's name and key exceed {_MAX_NAME_AND_KEY_BYTES} bytes")
        call = _Call(self._connection, self._schema)
        if key is None and least is None and most is None:
            return call.add(self.name, by)
        return call.add_checked(self.name, by, key, least, most)

    def current(self) -> int:
        """Like any read, it is not checked at the commit."""
        return _Call(self._connection, self._schema).current(self.name)

    def delete(self) -> None:
        """Removes it, with its keys."""
        _Call(self._connection, self._schema).delete(self.name)


def counter(connection: Any, name: str, *, schema: str | None = None) -> Counter:
    """A counter on a psycopg connection, or an SQLAlchemy Connection or Session. Tally's tables are
    in `schema`, or else on the connection's search path."""
    return Counter(connection, name, schema)


def counters(connection: Any, prefix: str = "", *, schema: str | None = None) -> dict[str, int]:
    """The counters whose names start with `prefix`, in byte order."""
    return _Call(connection, schema).starting_with(
        "" if prefix == "" else _check_name(prefix, "prefix")
    )
