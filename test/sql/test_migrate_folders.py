"""A folder means to `tally migrate` what it means to the tool whose layout it has."""

import json

import pytest
from conftest import Database

CREATE = "CREATE TABLE steps (n INT GENERATED ALWAYS AS IDENTITY, step TEXT);\n"
DROP = "DROP TABLE IF EXISTS steps;\n"


def step(name: str) -> str:
    return f"INSERT INTO steps (step) VALUES ('{name}');\n"


def journal(*tags: str, dialect: str = "postgresql") -> dict[str, str]:
    entries = [{"idx": index, "tag": tag} for index, tag in enumerate(tags)]
    return {"meta/_journal.json": json.dumps({"dialect": dialect, "entries": entries})}


def sections(up: str, down: str, names: list[str]) -> dict[str, str]:
    texts = CREATE, step("a"), step("b")
    return {name: f"{up}\n{text}\n{down}\n{DROP}" for name, text in zip(names, texts, strict=True)}


def paired(up: str, down: str, versions: tuple[str, ...] = ("1", "2", "3")) -> dict[str, str]:
    texts = zip(versions, (CREATE, step("a"), step("b")), strict=True)
    return {up % v: text for v, text in texts} | {down % v: DROP for v in versions}


LAYOUTS = {
    "golang-migrate": paired("%s_x.up.sql", "%s_x.down.sql", ("1", "9", "10")),
    "db-migrate": paired("%s-x-up.sql", "%s-x-down.sql"),
    "postgrator": paired("%s.do.x.sql", "%s.undo.x.sql"),
    "yoyo": paired("%s_x.sql", "%s_x.rollback.sql"),
    "suffixed": paired("%s_x.sql", "%s_x_down.sql"),
    "flyway": paired("V%s__x.sql", "U%s__x.sql", ("1", "1_9", "1.10")),
    "flyway-nested": {
        "z/V1__x.sql": CREATE,
        "V20260101000000000000001__x.sql": step("a"),
        "R__last.sql": step("b"),
    },
    "prisma": paired("%s_x/migration.sql", "%s_x/down.sql") | {"migration_lock.toml": ""},
    "diesel": paired("2026-01-0%s-000000_x/up.sql", "2026-01-0%s-000000_x/down.sql"),
    "dbmate": sections("-- migrate:up", "-- migrate:down", ["1_x.sql", "2_x.sql", "3_x.sql"]),
    "goose": sections("-- +goose Up", "--  +goose down", ["1_x.sql", "9_x.sql", "10_x.sql"]),
    "sql-migrate": sections("-- +migrate Up", "-- +migrate Down", ["9.sql", "10.sql", "x.sql"]),
    "node-pg": sections("-- Up Migration", "-- Down Migration", ["1.sql", "2.sql", "3.sql"]),
    "drizzle": {
        "0001_z.sql": CREATE[:-2] + "--> statement-breakpoint\n" + step("a"),
        "0001_rollback.sql": step("b"),
        **journal("0001_z", "0001_rollback"),
    },
    "plain": {
        "1_x.sql": CREATE
        + "SELECT '\n-- migrate:down\n', $q$\n\\x $q$, E'\\'';\n-- Rollback:\n-- x",
        "2_scale_down.sql": step("a"),
        "3_scale_up.sql": step("b"),
        "archive/V1__x.sql": DROP,
    },
    "goose-blocks": {
        "1_x.sql": f"-- +goose Up\n{CREATE}-- +goose StatementBegin\n"
        f"DO $$ BEGIN {step('a')} END $$\n-- +goose StatementEnd\n{step('b')}"
        "-- +goose Down\nnot SQL, and it's unfinished"
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_changes_run_once_in_order_and_no_undo_runs(postgres: Database, layout: str) -> None:
    postgres.write(LAYOUTS[layout])
    assert postgres.applied()
    assert postgres.applied() == []
    assert postgres.sql("SELECT step FROM steps ORDER BY n") == ["a", "b"]


GOOSE = "-- +goose Up\n" + CREATE
REFUSED = [
    ({"V1__a.sql": CREATE, "seed.sql": ""}, "mixes two layouts"),
    ({"1_a.up.sql": CREATE, "2_b.sql": GOOSE}, "mixes two layouts"),
    ({"1_a/migration.sql": CREATE, "2_b.sql": ""}, "mixes two layouts"),
    ({"V1__a.sql": CREATE, "V1.0__b.sql": ""}, "same version"),
    ({"01_a.up.sql": CREATE, "1_b.up.sql": ""}, "same version"),
    ({"a.sql": GOOSE}, "does not start with a version"),
    ({"9_a.sql": CREATE, "10_b.sql": ""}, "pad the numbers"),
    ({"1_a.sql": CREATE, "rollback.sql": DROP}, "may be an undo"),
    ({"1_a.sql": CREATE, "1_undo.sql": DROP}, "may be an undo"),
    ({"1.sql": CREATE + "-- //@UNDO\n" + DROP}, "line 2: an undo may follow"),
    ({"1.sql": CREATE + "---- create above / drop below ----\n" + DROP}, "an undo may follow"),
    ({"1.sql": CREATE + "-- migrate:down\n" + DROP}, "no up marker"),
    ({"1.sql": DROP + GOOSE}, "line 1: this statement is before the up marker"),
    ({"1.sql": GOOSE + "-- migrate:down\n"}, "two tools"),
    ({"1.sql": GOOSE + "/*\n-- +goose Down\n*/" + DROP}, "inside this quote or comment"),
    ({"1.sql": "-- +goose ENVSUB ON\n" + GOOSE}, "this marker"),
    ({"1.sql": GOOSE, "2_fill.go": ""}, "migration in code"),
    ({"1.sql": "\\i other.sql"}, "psql"),
    ({"V1__a.sql": "SELECT '${name}'"}, "placeholder"),
    ({"B2__a.sql": CREATE}, "baseline migrations"),
    ({"1_a/migration.sql": CREATE, "2_b/down.sql": DROP}, "lacks 2_b/migration.sql"),
    ({"0_a.sql": CREATE, **journal("0_a", "1_b")}, "1_b.sql, which is missing"),
    ({"0_a.sql": CREATE, "1_b.sql": "", **journal("0_a")}, "journal does not name it"),
    (journal(dialect="mysql"), "not a journal for PostgreSQL"),
    ({"meta/_journal.json": "<<<<<<< HEAD"}, "_journal.json: this is not JSON"),
    ({"env.py": "", "versions/a1_first.py": ""}, "no migration"),
    ({"migrations/1_a/migration.sql": CREATE}, "no migration"),
    ({"1_a.down.sql": DROP}, "no migration"),
]


@pytest.mark.parametrize(("files", "cause"), REFUSED)
def test_folder_of_unsure_meaning_is_refused_before_anything_runs(
    postgres: Database, files: dict[str, str], cause: str
) -> None:
    postgres.write(files)
    assert cause in postgres.migrate(status=2)[1]
    assert postgres.tables() == []


@pytest.mark.parametrize(
    ("name", "marker", "applies"),
    [
        ("V%d__x.sql", "", False),
        ("%d_x.up.sql", "", False),
        ("%d_x.sql", "-- +goose Up\n", False),
        ("%d_x.sql", "-- migrate:up\n", True),
        ("%d_x/migration.sql", "", True),
        ("%d_x.sql", "", True),
    ],
)
def test_new_file_before_an_applied_one_runs_only_if_its_tool_would_run_it(
    postgres: Database, name: str, marker: str, applies: bool
) -> None:
    postgres.write({name % 1: marker + CREATE, name % 3: marker + step("a")})
    postgres.migrate()
    postgres.write({name % 2: marker + step("late")})
    message = postgres.migrate(status=0 if applies else 2)[1]
    assert ("comes before the applied" in message) != applies
    assert postgres.sql("SELECT count(*) FROM steps") == ["2" if applies else "1"]
