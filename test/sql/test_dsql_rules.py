"""Tally's rules for DSQL against AWS's dsql-lint, and the rules that need a database."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from conftest import Database

GUIDE = "https://docs.aws.amazon.com/aurora-dsql/latest/userguide/"

BOTH_TAKE = """
ALTER TABLE t ADD CONSTRAINT c CHECK (a > 0) NOT VALID
ALTER TABLE t ADD CONSTRAINT c FOREIGN KEY (a) REFERENCES u (a) NOT VALID
ALTER TABLE t ADD CONSTRAINT c UNIQUE USING INDEX i
ALTER TABLE ASYNC t VALIDATE CONSTRAINT c
ALTER TABLE t ALTER COLUMN a DROP NOT NULL
ALTER TABLE t ALTER COLUMN a SET DEFAULT 1
ALTER TABLE t ALTER COLUMN a DROP DEFAULT
ALTER TABLE t ALTER COLUMN a SET STORAGE PLAIN
ALTER TABLE t ALTER COLUMN a ADD GENERATED ALWAYS AS IDENTITY (CACHE 1)
ALTER TABLE t ADD COLUMN a INT NULL
ALTER TABLE t DROP CONSTRAINT c
ALTER TABLE t DROP COLUMN c
ALTER TABLE t OWNER TO r
ALTER TABLE t RENAME TO u
SELECT a FROM t ORDER BY a COLLATE "C"
CREATE INDEX ASYNC i ON t (a COLLATE "C")
CREATE TABLE t (a inet)
CREATE TABLE t (a macaddr)
CREATE TABLE t (LIKE u)
CREATE INDEX ASYNC i ON t (a NULLS FIRST)
CREATE INDEX ASYNC i ON t (lower(a))
CREATE INDEX ASYNC i ON t (a) WHERE a > 0
GRANT USAGE ON SCHEMA s TO r
SET dsql.enable_batched_nestloop = on
CREATE DOMAIN d AS TEXT
CREATE FUNCTION f() RETURNS INT LANGUAGE sql AS 'SELECT 1'
COMMENT ON TABLE t IS 'x'
CREATE ROLE r WITH LOGIN
ANALYZE t
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO r
CREATE SCHEMA s
""".strip().splitlines()

BOTH_REFUSE = """
ALTER TABLE t ADD CONSTRAINT c CHECK (a > 0)
ALTER TABLE t ADD CONSTRAINT c FOREIGN KEY (a) REFERENCES u (a)
ALTER TABLE t ADD CONSTRAINT c UNIQUE (a)
ALTER TABLE t ADD CONSTRAINT c PRIMARY KEY USING INDEX i
ALTER TABLE t VALIDATE CONSTRAINT c
ALTER TABLE t ALTER COLUMN a SET NOT NULL
ALTER TABLE t ALTER COLUMN a ADD GENERATED ALWAYS AS IDENTITY
ALTER TABLE t ADD COLUMN a INT REFERENCES u (a)
ALTER TABLE t ADD COLUMN a BIGINT GENERATED ALWAYS AS IDENTITY (CACHE 1)
ALTER TABLE t REPLICA IDENTITY FULL
ALTER TABLE t DISABLE ROW LEVEL SECURITY
ALTER INDEX i RENAME TO j
CREATE TABLE t (a TEXT COLLATE "C")
CREATE TABLE t (a INT) WITH (fillfactor = 50)
CREATE TABLE t (a INT) TABLESPACE x
CREATE INDEX ASYNC i ON t USING btree (a)
CREATE INDEX ASYNC i ON t (a DESC)
CREATE INDEX ASYNC i ON t (a ASC)
SET TRANSACTION ISOLATION LEVEL REPEATABLE READ
BEGIN ISOLATION LEVEL SERIALIZABLE
ALTER TYPE e ADD VALUE 'x'
DROP TYPE e
DROP TRIGGER g ON t
DROP MATERIALIZED VIEW v
ALTER ROLE r WITH PASSWORD 'x'
ALTER ROLE r SET search_path = x
CREATE SERVER s FOREIGN DATA WRAPPER w
CREATE SEQUENCE s
CREATE TABLE t (a SERIAL)
CREATE TABLE t (a TEXT[])
CREATE TEMP TABLE t (a INT)
CREATE INDEX i ON t (a)
TRUNCATE t
CREATE EXTENSION pgcrypto
CREATE TYPE e AS ENUM ('a')
ALTER TABLE t ADD a INT DEFAULT 0
ALTER TABLE t ALTER COLUMN a TYPE TEXT
CREATE TABLE t AS SELECT 1
CREATE MATERIALIZED VIEW v AS SELECT 1
LOCK TABLE t
SAVEPOINT s
LISTEN c
""".strip().splitlines()


class Disagreement(NamedTuple):
    source: str
    tally_takes: bool
    statements: list[str]


DISAGREEMENTS = [
    # The list of actions lacks these: ADD COLUMN takes a name, a type and STORAGE alone.
    Disagreement(
        GUIDE + "alter-table-syntax-support.html",
        False,
        [
            "ALTER TABLE ASYNC t ADD a INT",
            "ALTER TABLE t ADD COLUMN a INT UNIQUE",
            "ALTER TABLE t ADD COLUMN a INT CHECK (a > 0)",
            "ALTER TABLE t ADD COLUMN a INT GENERATED ALWAYS AS (b + 1) STORED",
            "ALTER TABLE t SET (fillfactor = 50)",
            "ALTER TABLE t DISABLE TRIGGER ALL",
        ],
    ),
    # It is in the supported syntax, and dsql-lint's parser lacks it.
    Disagreement(
        GUIDE + "alter-table-syntax-support.html",
        True,
        ["ALTER TABLE t SET SCHEMA s"],
    ),
    # The tables lack these types, end CHAR at 4096 bytes, and give bytea no index support.
    Disagreement(
        GUIDE + "working-with-postgresql-compatibility-supported-data-types.html",
        False,
        [
            "CREATE TABLE t (a money)",
            "CREATE TABLE t (a xml)",
            "CREATE TABLE t (a tsvector)",
            "CREATE TABLE t (a point)",
            "CREATE TABLE t (a tstzrange)",
            "CREATE TABLE t (a bit(3))",
            "CREATE TABLE t (a vector(3))",
            "CREATE TABLE t (a CHAR(5000))",
            "CREATE TABLE t (a BYTEA PRIMARY KEY)",
        ],
    ),
    # The supported syntax has neither operator classes nor WITH.
    Disagreement(
        GUIDE + "create-index-syntax-support.html",
        False,
        [
            "CREATE INDEX ASYNC i ON t (a text_pattern_ops)",
            "CREATE INDEX ASYNC i ON t (a) WITH (fillfactor = 50)",
        ],
    ),
    # PL/pgSQL came on 2026-11-19, after this version of dsql-lint.
    Disagreement(
        GUIDE + "release-notes.html",
        True,
        [
            "CREATE FUNCTION f() RETURNS INT LANGUAGE plpgsql AS 'BEGIN RETURN 1; END'",
            "DO $$ BEGIN NULL; END $$",
        ],
    ),
    # AWS's aws-blocks found schema-wide grants on public refused. Users' records of live
    # clusters give "unsupported object type in GRANT" for a database.
    Disagreement(
        "https://github.com/aws-devtools-labs/aws-blocks",
        False,
        [
            "GRANT USAGE ON SCHEMA public TO r",
            "GRANT CONNECT ON DATABASE postgres TO r",
            "REVOKE CONNECT ON DATABASE postgres FROM r",
        ],
    ),
    # The setting is not among those that a session may make.
    Disagreement(
        GUIDE + "accessing.html",
        False,
        ["SET statement_timeout = 1"],
    ),
    # The only locking clauses are FOR UPDATE and FOR KEY SHARE.
    Disagreement(
        GUIDE + "working-with-concurrency-control.html",
        False,
        ["SELECT * FROM t FOR SHARE"],
    ),
    # It is not among the supported commands.
    Disagreement(
        GUIDE + "working-with-postgresql-compatibility-supported-sql-features.html",
        False,
        ["MERGE INTO t USING u ON true WHEN MATCHED THEN DELETE"],
    ),
    # Roles log in with IAM tokens; dsql-lint too refuses the password in ALTER ROLE.
    Disagreement(
        GUIDE + "using-database-and-iam-roles.html",
        False,
        ["CREATE ROLE r WITH LOGIN PASSWORD 'x'"],
    ),
]


def test_tally_and_dsql_lint_agree_except_where_aws_documents_decide(dialect: Database) -> None:
    expected = dict.fromkeys(BOTH_TAKE, (True, True)) | dict.fromkeys(BOTH_REFUSE, (False, False))
    for _, takes, statements in DISAGREEMENTS:
        expected |= dict.fromkeys(statements, (takes, not takes))
    files = {f"{number:03}.sql": statement for number, statement in enumerate(expected)}
    dialect.write(files)

    refused = set(re.findall(r"(\d+\.sql), line", dialect.migrate("--dry-run", status=2)[1]))
    linter = [str(Path(sys.executable).with_name("dsql-lint")), "--format", "json", *files]
    report = subprocess.run(linter, cwd=dialect.folder, capture_output=True, check=False).stdout
    linted = {file["file"] for file in json.loads(report)["files"] if file["diagnostics"]}
    found = {text: (name not in refused, name not in linted) for name, text in files.items()}
    assert found == expected


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("ALTER TABLE t DROP CONSTRAINT id", "primary key"),
        ("ALTER TABLE t DROP c, DROP b", "primary key"),
        ("ALTER TABLE t DROP c", None),
        ("INSERT INTO t VALUES (2, repeat('x', 1020))", None),
        ("INSERT INTO t VALUES (2, repeat('x', 1021))", "1 KiB"),
        (f"INSERT INTO t VALUES (2, '{'é' * 511}')", "1 KiB"),
        ("UPDATE t SET b = c", "1 KiB"),
        ("CREATE INDEX ASYNC ON t (lower(c))", "1 KiB"),
        ("CREATE INDEX ASYNC ON t (c) WHERE a > 1", None),
        ("CREATE INDEX ASYNC ON t (b) INCLUDE (c)", None),
    ],
    ids=lambda value: str(value)[:45],
)
def test_primary_key_stays_and_keys_hold_1_kib(
    dialect: Database, statement: str, cause: str | None
) -> None:
    dialect.write(
        {
            "1.sql": "CREATE TABLE t (a INT, b TEXT, c TEXT, CONSTRAINT id PRIMARY KEY (a, b));"
            "INSERT INTO t VALUES (1, 'b', repeat('c', 2000))",
            "2.sql": statement,
        }
    )
    assert (cause or "applied 2.sql") in dialect.migrate(status=0 if cause is None else 5)[1]
