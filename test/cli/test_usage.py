"""Arguments, help, the man page and completions."""

import re
import shlex
import shutil
import subprocess

import pytest


def commands(tally):
    listing = tally("--help").split("Commands:\n")[1].split("\n\n")[0]
    return re.findall(r"^  (\w+(?: \w+)?)  ", listing, re.MULTILINE)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "Usage: tally COMMAND"),
        ("apend", 'unknown command "apend"'),
        ("counter", "a command is missing; see `tally counter --help`"),
        ("counter next", "counter next needs NAME"),
        ("counter next a b", 'unexpected argument "b"'),
        ("read --tags x", "unknown option --tags"),
        ("read --tag", "--tag needs a value"),
        ("read --tag --backwards", "--tag needs a value"),
        ("read --backwards=no", "takes no value"),
        ("read --limit -1", "--limit must be a whole number"),
        ("read --after 1e3", "--after must be a whole number"),
        ("read --limit 1 --limit 2", "more than once"),
        ("read --format xml", "choose from: table jsonl json"),
        ("read --key k", "--key is not an option of read"),
        ("read --tag x --query {}", "--query cannot be combined with --tag"),
        ("read --follow --backwards", "cannot be combined"),
        ("read --follow --format json", "use jsonl"),
        ("read --checkpoint c", "--checkpoint needs --follow"),
        ("append --type T --after 3", "--after needs --fail-if"),
        ("append --tag x", "--tag needs --type"),
        ("init --store dynamo://t", "unknown kind of store"),
    ],
)
def test_bad_usage_names_its_cause_and_creates_nothing(tally, arguments, cause):
    assert cause in tally.fails(2, *arguments.split())
    assert list(tally.folder.iterdir()) == []


@pytest.mark.parametrize("before", [[], ["read"], ["append"], ["read", "--limit"]])
def test_a_misplaced_url_does_not_show_its_password(tally, before):
    assert "hunter2" not in tally.fails(2, *before, "postgres://ada:hunter2@127.0.0.1/shop")


def test_a_message_cannot_command_the_terminal(tally):
    assert "\x1b" not in tally.fails(2, "\x1b[2J")


def test_the_version_is_printed(tally):
    assert re.fullmatch(r"tally \d+\.\d+\.\d+\n", tally("--version"))


def test_every_command_has_help_with_examples_that_parse(tally):
    assert {"append", "counter next", "checkpoint list", "migrate"} < set(commands(tally))
    for command in commands(tally):
        text = tally(*command.split(), "--help")
        assert text == tally("help", *command.split())
        examples = text.split("Examples:\n")[1].replace("\\\n", "")
        calls = re.findall(r"tally ([^|>)\n]*)", examples)
        assert calls
        for call in calls:
            tally(*shlex.split(call), "--help")


def test_the_manuals_cover_every_command_and_option(tally, request):
    roff = tally("manual").replace("\\-", "-")
    docs = request.path.parents[2] / "docs"
    page = (docs / "cli.md").read_text() + (docs / "http.md").read_text()
    for command in commands(tally):
        options = re.findall(r"^  (--[a-z-]+)", tally(*command.split(), "--help"), re.MULTILINE)
        for term in [f"tally {command}", *options]:
            assert term in roff
            assert term in page


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("tally ch", ["checkpoint", "check"]),
        ("tally --store check counter ''", ["next", "current", "reset", "delete", "list"]),
        ("tally read --f", ["--format", "--follow"]),
        ("tally counter next n --b", ["--by"]),
        ("tally read --format j", ["jsonl", "json"]),
    ],
)
def test_bash_completes(tally, line, offered):
    script = f"""{tally("completion", "bash")}
        COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _tally tally "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == offered


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_other_shells_accept_their_scripts(tally, shell):
    assert shutil.which(shell), "run scripts/setup test"
    subprocess.run([shell, "-n"], input=tally("completion", shell), text=True, check=True)
