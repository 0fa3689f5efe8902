"""tally export, and tally import"""

import gzip
import hashlib
import re
import signal

import pytest

EVENTS = '{"type":"A","tags":["é"],"data":[1.10,1e400]}\n{"type":"B","data_base64":"AP8="}\n'


@pytest.fixture
def backup(make_tally):
    source = make_tally()
    source("append", "--key", "k", input=EVENTS)
    source("counter", "reset", "invoice", 41)
    source("checkpoint", "reset", "mailer", 1)
    return source("export")


def test_an_export_survives_every_move_between_engines(make_tally, engines, backup):
    for origin in engines:
        source = make_tally(origin)
        source("import", input=backup)
        source.append({"type": "Native"})
        text = source("export")
        for engine in engines:
            target = make_tally(engine)
            assert target.json("import", input=text)["events"] == 3
            assert target("export") == text
            assert target.json("append", "--key", "k", input=EVENTS) == {"first": 1, "last": 2}
            assert target("counter", "next", "invoice") == "42\n"


def test_the_checksum_is_that_of_the_lines_above_it(backup):
    body, _, last = backup.rstrip().rpartition("\n")
    digest = hashlib.sha256(f"{body}\n".encode()).hexdigest()
    assert last == f'{{"sha256":"{digest}"}}'


def test_an_export_saved_on_windows_is_whole(tally, backup):
    (tally.folder / "backup.jsonl").write_text(backup, encoding="utf-8-sig", newline="\r\n")
    totals = {"events": 2, "counters": 1, "checkpoints": 1, "head": 2}
    assert tally.json("import", "backup.jsonl") == totals
    assert tally("export") == backup


def test_a_refused_file_leaves_the_store_empty(tally, backup):
    assert "altered" in tally.fails(2, "import", input=backup.replace("1.10", "1.11"))
    assert "cut short" in tally.fails(2, "import", input=backup[:-78])
    assert "not an export" in tally.fails(2, "import", input=EVENTS)
    assert tally("read") + tally("counter", "list") == ""


def test_a_file_of_another_kind_is_told_what_was_expected_and_where(tally, backup):
    for other in (gzip.compress(backup.encode()), "position,type\n1,A\n"):
        message = tally.fails(2, "import", input=other)
        assert "line 1, column 1" in message
        assert 'expected uncompressed JSON Lines that start with {"tally_export":' in message
        assert "expected uncompressed JSON, such as" in tally.fails(2, "append", input=other)


def test_times_that_a_tool_has_shortened_are_named(tally, backup):
    shortened = re.sub(r"\.\d{6}Z", ".999Z", backup.replace(".999000Z", ".998000Z"))
    message = tally.fails(2, "import", input=shortened)
    assert re.search(r'line 3 has the time ".*\.999Z".* six fractional digits', message)


def test_a_store_in_use_is_refused(tally, backup):
    tally("counter", "next", "n")
    assert "not empty" in tally.fails(2, "import", input=backup)


def test_a_killed_import_is_no_store_and_can_be_run_again(any_tally, backup):
    process = any_tally.start("import")
    process.stdin.write(backup[:-78].encode() + b"\n" * 300000)  # more than a pipe holds
    process.stdin.flush()
    process.kill()
    process.wait()
    for command in (["read"], ["export"], ["append", "--type", "T"]):
        assert "import" in any_tally.run(*command, status=1)[1]
    for bad in (backup[:-78], "position,type\n"):
        any_tally.fails(2, "import", input=bad)
        assert "import" in any_tally.fails(1, "counter", "next", "invoice")
    any_tally("import", input=backup)
    assert any_tally("export") == backup


def test_an_export_that_was_not_taken_whole_is_no_success(tally, full_disk):
    tally("append", input='{"type":"T"}\n' * 20000)
    process = tally.start("export")
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (-signal.SIGPIPE, b"")
    assert "No space left" in tally.fails(1, "export", stdout=full_disk)
