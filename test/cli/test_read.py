"""tally read: queries, bounds, formats, and following."""

import json
import signal
import socket
import subprocess

import pytest


@pytest.fixture
def letters(tally):
    tags = {"A": ["x"], "B": ["x", "y"], "C": ["y"], "D": [], "E": ["x", "y", "z"]}
    tally.append(*({"type": type, "tags": tags} for type, tags in tags.items()))
    return tally


@pytest.mark.parametrize(
    ("arguments", "types", "head"),
    [
        ("", "ABCDE", 5),
        ("--type A --type C", "AC", 5),
        ("--tag x --tag y", "BE", 5),
        ("--type A --type B --tag y", "B", 5),
        ('--query {"items":[{"types":["D"]},{"tags":["z"]}]}', "DE", 5),
        ("--type none", "", 5),
        ("--after 1 --before 4", "BC", 3),
        ("--before 0", "", 0),
        ("--after 9", "", 5),
        ("--limit 2", "AB", 2),
        ("--limit 0", "", 0),
        ("--backwards --limit 2", "ED", 5),
        ("--backwards --limit 0", "", 5),
        ("--no-wait --tag y", "BCE", 5),
    ],
)
def test_a_read_gives_its_events_and_head(letters, arguments, types, head):
    page = letters.json("read", "--format", "json", *arguments.split())
    assert ("".join(event["type"] for event in page["events"]), page["head"]) == (types, head)
    assert letters.lines("read", *arguments.split()) == page["events"]


def test_a_closed_pipe_ends_a_read_quietly(tally):
    tally("append", input='{"type":"T"}\n' * 20000)
    process = tally.start("read")
    process.stdout.readline()
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (0, b"")


def test_a_full_disk_fails_a_read(letters, full_disk):
    assert "No space left" in letters.fails(1, "read", stdout=full_disk)


def next_type(process):
    return json.loads(process.stdout.readline())["type"]


def test_follow_catches_up_and_then_prints_what_commits(any_tally):
    any_tally.append({"type": "Old", "tags": ["x"]}, {"type": "Other"})
    follower = any_tally.start("read", "--follow", "--tag", "x")
    assert next_type(follower) == "Old"
    any_tally.append({"type": "Other"}, {"type": "New", "tags": ["x"]})
    assert next_type(follower) == "New"
    follower.send_signal(signal.SIGINT)
    assert follower.communicate() == (b"", b"")
    assert follower.returncode == 0


def test_follow_outlasts_its_timeout_and_creates_its_store(tally, eventually):
    follower = tally.start("read", "--follow", "--limit", 1, "--timeout-ms", 200)
    eventually(lambda: list(tally.folder.glob("*.db")))
    with pytest.raises(subprocess.TimeoutExpired):
        follower.wait(0.5)
    tally.append({"type": "Late"})
    assert next_type(follower) == "Late"
    assert follower.wait() == 0


def test_an_idle_follower_ends_when_its_reader_has_gone(letters):
    follower = letters.start("read", "--follow", "--after", 4)
    assert next_type(follower) == "E"
    follower.stdout.close()
    assert (follower.wait(), follower.stderr.read()) == (0, b"")


def test_a_checkpoint_resumes_without_gap_or_repeat(any_tally):
    any_tally.append(*({"type": type} for type in "ABCD"))
    follow = ["--follow", "--checkpoint", "mailer", "--limit", 2, "--exec", "cat"]
    assert any_tally.types(*follow) == ["A", "B"]
    assert any_tally.types(*follow) == ["C", "D"]
    assert any_tally("checkpoint", "reset", "mailer") == "0\n"
    assert any_tally.types(*follow) == ["A", "B"]


def test_a_checkpoint_moves_past_events_that_do_not_match(letters, eventually):
    follower = letters.start(
        "read", "--follow", "--checkpoint", "c", "--type", "A", "--exec", "cat"
    )
    eventually(lambda: [each["position"] for each in letters.lines("checkpoint", "list")] == [5])
    follower.terminate()
    assert follower.wait() == 0
    letters.append({"type": "F"}, {"type": "G"})
    assert letters.json("checkpoint", "list")["lag"] == 2


def test_a_wait_ends_when_the_checkpoint_arrives_or_the_time_is_up(letters):
    waiting = letters.start("checkpoint", "wait", "c", 2)
    letters.fails(4, "checkpoint", "wait", "c", 2, "--timeout-ms", 50)
    letters("checkpoint", "reset", "c", 3)
    assert waiting.communicate() == (b"3\n", b"")


def test_a_checkpoint_stays_behind_what_could_not_be_printed(letters, full_disk):
    letters.fails(1, "read", "--follow", "--checkpoint", "c", stdout=full_disk)
    with open(letters.folder / "out.jsonl", "wb") as file:
        letters("read", "--follow", "--checkpoint", "c", "--limit", 2, stdout=file)
    assert (letters.folder / "out.jsonl").read_text() == letters("read", "--limit", 2)
    assert letters.json("checkpoint", "list")["position"] == 2


def test_a_checkpoint_is_not_kept_for_a_pipe_or_a_socket(letters):
    follow = ["read", "--follow", "--checkpoint", "c"]
    assert "--exec" in letters.fails(2, *follow)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert "--exec" in letters.fails(2, *follow, stdout=theirs)
    assert "empty" in letters.fails(2, *follow, "--exec", " ")
    assert letters("checkpoint", "list") == ""


@pytest.mark.parametrize(("ending", "told"), [("exit 7", "status 7"), ("kill -9 $$", "signal 9")])
def test_a_batch_that_its_command_failed_on_comes_again(tally, ending, told):
    tally("append", input='{"type":"T"}\n' * 3000)
    follow = ["read", "--follow", "--checkpoint", "c", "--limit", 3000, "--exec"]
    assert told in tally.fails(1, *follow, f"head -n 3 > seen; {ending}", "--max-attempts", 1)
    assert (tally.folder / "seen").read_text() == tally("read", "--limit", 1)
    assert tally.json("checkpoint", "list")["position"] == 0
    assert tally(*follow, "cat") == tally("read")
    assert tally.json("checkpoint", "list") == dict(name="c", position=3000, lag=0)


def test_a_command_is_awaited_even_if_the_parent_ignores_its_children(tally):
    tally.append({"type": "T"})
    follow = ["read", "--follow", "--checkpoint", "c", "--limit", 1, "--exec", "cat"]
    out = tally(*follow, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert out == tally("read")
    assert tally.json("checkpoint", "list")["position"] == 1


def test_positions_that_the_log_never_gave_out_are_refused(any_tally):
    any_tally.append({"type": "A"})
    for command in (
        ["checkpoint", "reset", "mailer", 500],
        ["read", "--follow", "--after", 500],
        ["append", "--type", "B", "--fail-if", '{"items":[]}', "--after", 500],
    ):
        assert "is 500, but the log's last position is 1" in any_tally.fails(2, *command)
    assert any_tally.types() == ["A"]
    assert any_tally.json("read", "--after", 500, "--format", "json")["head"] < 500
