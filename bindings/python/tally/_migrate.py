"""Migrations."""

from __future__ import annotations

import os
from functools import partial

from . import _native
from ._errors import Error
from ._handle import timeout_ms
from ._observe import observe
from ._reports import MigrateReport
from ._sql import require_sql_engine


def migrate(
    url: str,
    *,
    directory: str | os.PathLike[str] | None = None,
    app_role: str | None = None,
    iam_arn: str | None = None,
    dry_run: bool = False,
    baseline: str | None = None,
    timeout: float | None = None,
) -> MigrateReport:
    """Creates Tally's tables in the database at `url`, which names an administrator, and applies
    the files of `directory` that are not yet recorded there. It is safe to repeat.

    app_role: the application's database role, which is created and given its rights
    iam_arn:  the IAM role that may connect as `app_role`, on DSQL
    dry_run:  check everything and change nothing
    baseline: record this file and those before it, without running them
    """
    require_sql_engine()
    folder = None if directory is None else os.fsencode(directory)
    options = folder, app_role, iam_arn, baseline, dry_run
    applied: list[str] = []
    problems: list[str] = []
    call = partial(_native.sql_migrate, _native.new_store(), timeout_ms(timeout), url, *options)
    try:
        counts = observe("migrate", None, lambda: call(applied.append, problems.append))
    except Error as error:
        error.applied, error.problems = tuple(applied), tuple(problems)
        if len(problems) > 1:
            error.args = ("\n".join(problems),)
        raise
    return MigrateReport(tuple(applied), *counts)
