"""Folders that the real tools write."""

import os
import re
import subprocess
import sys
from pathlib import Path

import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from conftest import Database

NODE_MODULES = Path(__file__).parents[2] / "bindings/node/node_modules"
PAGE = (Path(__file__).parents[2] / "docs/migrations.md").read_text(encoding="utf-8")

DRIZZLE_SCHEMA = """
import { pgTable, integer, text, index } from "drizzle-orm/pg-core";
export const books = pgTable("books", { id: integer().primaryKey(), title: text(), %s },
  (table) => [index("by_title").on(table.title)]);
"""

ALEMBIC_ENV = """
from alembic import context
context.configure(
    dialect_name="postgresql",
    literal_binds=True,
    transactional_ddl="dsql" not in context.get_x_argument(),
)
with context.begin_transaction():
    context.run_migrations()
"""

ALEMBIC_REVISION = """
import sqlalchemy as sa
from alembic import op
revision, down_revision = "a1", None
def upgrade():
    key = sa.Column("id", sa.Integer, primary_key=True, autoincrement=False)
    op.bulk_insert(op.create_table("books", key), [{"id": 7}])
def downgrade():
    op.drop_table("books")
"""


def output_of(*command: str | Path, folder: Path | None = None) -> str:
    return subprocess.check_output(command, cwd=folder, text=True)


def example(start: str) -> str:
    return re.search(rf"```\w+\n({start}.*?)```", PAGE, re.DOTALL)[1]


def test_the_page_hides_our_tables_from_drizzle_kit(postgres: Database) -> None:
    postgres.sql("CREATE DATABASE pushed")
    url = postgres.server.rpartition("/")[0] + "/pushed"
    postgres.write({"1.sql": "CREATE TABLE unwanted (id INT PRIMARY KEY)"})
    postgres.migrate("--store", url)
    tables = "psql", "-At", url, "-c", "SELECT relname FROM pg_stat_user_tables"
    before = set(output_of(*tables).split())

    project = postgres.folder.parent
    (project / "node_modules").symlink_to(NODE_MODULES)
    (project / "schema.ts").write_text("export {};")
    (project / "drizzle.config.ts").write_text(example("// drizzle.config.ts"))
    push = "node", NODE_MODULES / "drizzle-kit/bin.cjs", "push", "--force"
    subprocess.run(push, cwd=project, env=os.environ | {"DATABASE_URL": url}, check=True)
    assert before - set(output_of(*tables).split()) == {"unwanted"}


def test_the_page_hides_our_tables_from_alembic(postgres: Database) -> None:
    postgres.write({"1.sql": "CREATE TABLE unwanted (id INT PRIMARY KEY)"})
    postgres.migrate()
    names = {}
    exec(example("# Alembic's env.py"), names)
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg:" + postgres.server.partition(":")[2],
        connect_args={"options": f"-c search_path={postgres.schema}"},
        poolclass=sqlalchemy.NullPool,
    )
    with engine.connect() as connection:
        context = MigrationContext.configure(
            connection, opts={"include_name": names["include_name"]}
        )
        changes = compare_metadata(context, sqlalchemy.MetaData())
    assert [(kind, table.name) for kind, table in changes] == [("remove_table", "unwanted")]


def test_drizzle_kit(postgres: Database) -> None:
    project = postgres.folder.parent
    (project / "node_modules").symlink_to(NODE_MODULES)
    generate = "generate", "--dialect=postgresql", "--schema=schema.ts", "--out=migrations"
    for number, column in enumerate(["", "pages: integer()"]):
        (project / "schema.ts").write_text(DRIZZLE_SCHEMA % column)
        output_of("node", NODE_MODULES / "drizzle-kit/bin.cjs", *generate, folder=project)
        assert [name[:4] for name in postgres.applied()] == [f"{number:04}"]
    assert postgres.sql("SELECT count(pages), 'by_title'::regclass FROM books") == ["0|by_title"]


def test_alembic(database: Database) -> None:
    project = database.folder.parent
    (project / "versions").mkdir()
    (project / "alembic.ini").write_text("[alembic]\nscript_location = .\n")
    (project / "env.py").write_text(ALEMBIC_ENV)
    (project / "versions/a1.py").write_text(ALEMBIC_REVISION)
    alembic = sys.executable, "-m", "alembic", "-x", "dsql" if database.dialect else "postgres"
    database.write({"1.sql": output_of(*alembic, "upgrade", "head", "--sql", folder=project)})
    database.migrate()
    if not database.dialect:
        undo = output_of(*alembic, "downgrade", "a1:base", "--sql", folder=project)
        database.write({"2.sql": undo})
        assert "never runs an undo" in database.migrate(status=2)[1]
    assert database.sql("SELECT * FROM books, alembic_version") == ["7|a1"]


def test_pg_dump(postgres: Database) -> None:
    postgres.migrate()
    postgres.sql(
        "CREATE TABLE books (id SERIAL PRIMARY KEY, tags TEXT[]); CREATE INDEX ON books (tags);"
        "CREATE FUNCTION one() RETURNS INT LANGUAGE plpgsql AS $$ BEGIN RETURN 1; END $$"
    )
    dump = "pg_dump", "--schema-only", "--schema", postgres.schema, postgres.server
    postgres.write({"1.sql": output_of(*dump)})
    assert "_blocks_counters, which is Tally's" in postgres.migrate(status=2)[1]

    hidden = [f"--exclude-table=*.{name}*" for name in ("_tally_", "_blocks_", "_migrations")]
    postgres.write({"1.sql": output_of(*dump, *hidden)})
    postgres.sql(f"SET client_min_messages TO error; DROP SCHEMA {postgres.schema} CASCADE")
    as_dsql = f"{postgres.server}{postgres.query}&dialect=dsql"
    causes = postgres.migrate("--store", as_dsql, status=2)[1]
    for cause in "this setting", "array columns", "primary key later", "USING", "ASYNC":
        assert cause in causes
    postgres.migrate()
    assert postgres.sql("INSERT INTO books DEFAULT VALUES RETURNING id, one()") == ["1|1"]
