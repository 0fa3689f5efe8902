"""DSQL's jobs, on a stand-in where a job ends only when it is waited for."""

import front as stand_in
import pytest
from conftest import Database
from test_dsql import front  # noqa: F401

pytestmark = pytest.mark.usefixtures("front")

PARTLY_DONE = 5
TABLE = "CREATE TABLE t (a INT); INSERT INTO t VALUES (1);"

JOBS = """
CREATE TABLE sys.jobs (job_id TEXT DEFAULT gen_random_uuid(), status TEXT DEFAULT 'submitted',
                       details TEXT, object_id OID, work TEXT);
CREATE SEQUENCE sys.waits START 2; -- wait number 1 conflicts
CREATE FUNCTION sys.start_job(work TEXT) RETURNS TEXT LANGUAGE plpgsql AS $$
DECLARE built OID; id TEXT;
BEGIN
  IF work LIKE 'CREATE%' THEN
    EXECUTE work;
    UPDATE pg_index SET indisvalid = false WHERE xmin = xid(pg_current_xact_id())
      RETURNING indexrelid INTO built;
    work = 'UPDATE pg_index SET indisvalid = true WHERE indexrelid = ' || built;
  END IF;
  INSERT INTO sys.jobs (object_id, work) VALUES (built, work) RETURNING job_id INTO id;
  RETURN id;
END $$;
CREATE PROCEDURE sys.wait_for_job(id TEXT, INOUT succeeded BOOL = false) LANGUAGE plpgsql AS $$
BEGIN
  IF nextval('sys.waits') = 1 THEN RAISE serialization_failure; END IF;
  -- The first wait ends before the job does.
  UPDATE sys.jobs SET status = 'processing' WHERE job_id = id AND status = 'submitted';
  IF FOUND THEN RETURN; END IF;
  EXECUTE (SELECT work FROM sys.jobs WHERE job_id = id);
  UPDATE sys.jobs SET status = 'completed' WHERE job_id = id;
  succeeded = true;
EXCEPTION WHEN check_violation THEN
  UPDATE sys.jobs SET status = 'failed', details = SQLERRM WHERE job_id = id;
END $$
"""


@pytest.fixture
def cluster(request: pytest.FixtureRequest, postgres: Database) -> stand_in.Front:
    server: stand_in.Front = request.getfixturevalue("front")
    start = rb"(CREATE INDEX|ALTER TABLE) ASYNC([^\0]*)", rb"SELECT sys.start_job('\1\2')"
    server.translations = [start]
    postgres.sql(JOBS)
    return server


@pytest.mark.parametrize("conflict", [False, True])
def test_index_is_awaited_and_made_once(
    cluster: stand_in.Front, postgres: Database, conflict: bool
) -> None:
    postgres.write({"1.sql": TABLE + "CREATE INDEX ASYNC ON t (a)"})
    if conflict:
        postgres.sql("ALTER SEQUENCE sys.waits RESTART 1")
    postgres.migrate()
    assert postgres.sql("SELECT status FROM sys.jobs") == ["completed"]
    assert postgres.sql("SELECT indisvalid FROM pg_index WHERE indrelid = 't'::regclass") == ["t"]


def test_failed_validation_fails_the_file_until_the_rows_are_mended(
    cluster: stand_in.Front, postgres: Database
) -> None:
    postgres.write(
        {
            "1.sql": TABLE + "ALTER TABLE t ADD CONSTRAINT c CHECK (a > 1) NOT VALID;\n"
            "ALTER TABLE ASYNC t VALIDATE CONSTRAINT c"
        }
    )
    message = postgres.migrate(status=PARTLY_DONE)[1]
    assert "line 2: DSQL's job" in message
    assert "is violated by some row" in message
    assert postgres.sql("UPDATE t SET a = 2; SELECT name FROM _migrations") == []
    postgres.migrate()
    assert postgres.sql(
        "SELECT convalidated FROM pg_constraint WHERE conrelid = 't'::regclass"
    ) == ["t"]


def test_local_setting_reaches_ddl(cluster: stand_in.Front, postgres: Database) -> None:
    other = f"{postgres.schema}_other"
    index = "CREATE INDEX ASYNC i ON t (a)"
    postgres.write(
        {"1.sql": f"CREATE SCHEMA {other}; SET LOCAL search_path TO {other}; {TABLE}{index}"}
    )
    postgres.migrate()
    assert postgres.sql(
        f"SELECT indisvalid FROM pg_index WHERE indexrelid = '{other}.i'::regclass"
    ) == ["t"]
