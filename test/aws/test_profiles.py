"""Credentials from the environment, the shared files and credential_process."""

import json
import os
import shlex

import pytest
from aws_probe import KEYS, Failure

ANSWER = {"Version": 1, "AccessKeyId": "PROCESS", "SecretAccessKey": "hush"}


def section(name, key_id):
    return f"[{name}]\naws_access_key_id = {key_id}\naws_secret_access_key = secret\n"


def process(script):
    return f"[default]\ncredential_process = sh -c {shlex.quote(script)}\n"


def printing(answer):
    return process(f"echo {shlex.quote(json.dumps(answer))}")


def test_the_environment_beats_aws_profile_but_not_a_profile_given(start):
    files = {"credentials": section("work", "WORK"), "AWS_PROFILE": "work"}
    assert start(**files, **KEYS).open().key_id() == "AKID"
    assert start(**files, **KEYS).open(profile="work").key_id() == "WORK"
    assert start(**files).open().key_id() == "WORK"


def test_half_a_key_pair_is_an_error_and_no_reason_to_try_another_identity(start):
    probe = start(credentials=section("default", "FILE"), AWS_ACCESS_KEY_ID="AKID").open()
    with pytest.raises(Failure, match=r"invalid: .*AWS_SECRET_ACCESS_KEY is missing"):
        probe.sign()


def test_a_key_cannot_break_out_of_its_header(start):
    with pytest.raises(Failure, match="AWS_SESSION_TOKEN holds a space, a line break") as failure:
        start(**KEYS, AWS_SESSION_TOKEN="hush\r\nX: y").open().sign()
    assert "hush" not in str(failure.value)


def test_the_credentials_file_beats_a_process_which_beats_the_config_file(start):
    config = section("default", "CONFIG")
    assert start(config).open().key_id() == "CONFIG"
    assert start(config + printing(ANSWER)).open().key_id() == "PROCESS"
    assert start(credentials=section("default", "FILE")).open().key_id() == "FILE"


def test_variables_move_the_files(start, tmp_path):
    (tmp_path / "keys").write_text(section("default", "KEYS"))
    (tmp_path / "settings").write_text(section('profile "my work"', "SETTINGS"))
    assert start(AWS_SHARED_CREDENTIALS_FILE="~/keys").open().key_id() == "KEYS"
    assert start(AWS_SHARED_CREDENTIALS_FILE="${HOME}/keys").open().key_id() == "KEYS"
    assert start(AWS_SHARED_CREDENTIALS_FILE="~/keys", AWS_CONFIG_FILE=tmp_path).open().key_id()
    probe = start(AWS_CONFIG_FILE=tmp_path / "settings", AWS_PROFILE="my work")
    assert probe.open().key_id() == "SETTINGS"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff[default]\r\naws_access_key_id=AKID\r\naws_secret_access_key=secret\r\n",
        "# mine\n[default] ; x\n  AWS_ACCESS_KEY_ID = AKID # old\n  aws_secret_access_key: secret",
        section("default", "AKID") + "s3 =\n  aws_access_key_id = NESTED\n" + section("b", "B"),
    ],
)
def test_a_file_as_editors_save_it_gives_the_same_signature(start, text):
    assert start(credentials=text).open().sign() == start(**KEYS).open().sign()


def test_long_names_and_tokens_are_kept_whole(start):
    name, token = "p" * 300, "t/+" * 1000 + "="
    text = section(name, "LONG") + f"aws_session_token = {token}\n" + section(name + "2", "OTHER")
    signed = start(credentials=text, AWS_PROFILE=name).open().sign()
    assert signed["X-Amz-Security-Token"] == token
    assert "Credential=LONG/" in signed["Authorization"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[default]\nhush\n", r"credentials:2: expected \[section\] or key = value"),
        (section("default", "hush").encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_broken_file_is_named(start, text, message):
    with pytest.raises(Failure, match=f"invalid: .*{message}") as failure:
        start(credentials=text).open()
    assert "hush" not in str(failure.value)


def test_a_misspelt_profile_does_not_fall_back_on_another(start):
    with pytest.raises(Failure, match='invalid: AWS credentials: the profile "wrok" is in neither'):
        start(credentials=section("default", "FILE"), AWS_PROFILE="wrok").open().sign()


def test_a_misspelt_profile_is_named_as_the_cause_of_a_missing_region(start):
    with pytest.raises(Failure, match='invalid: the profile "wrok" is in neither'):
        start(AWS_PROFILE="wrok").open(region="")


def test_the_older_names_of_settings_serve(start):
    files = {"credentials": section("old", "OLD") + "aws_security_token = t\n" + section("a", "A")}
    assert start(**files, AWS_DEFAULT_PROFILE="old").open().sign()["X-Amz-Security-Token"] == "t"
    assert start(AWS_DEFAULT_PROFILE="old", AWS_PROFILE="a").open().key_id() == "A"
    assert start(**KEYS, AWS_SECURITY_TOKEN="u").open().sign()["X-Amz-Security-Token"] == "u"


def test_having_no_credentials_gets_advice(start):
    with pytest.raises(Failure, match=r"io: no AWS credentials: set AWS_ACCESS_KEY_ID.*DISABLED"):
        start().open().sign()


def test_a_process_may_span_lines_and_be_under_the_home_folder(start, tmp_path):
    tool = tmp_path / "tool"
    tool.write_text(f"#!/bin/sh\nprintf '%s,' \"$@\" >~/arguments\necho '{json.dumps(ANSWER)}'")
    tool.chmod(0o755)
    for program in ("~/tool", "$HOME/tool"):
        config = f"[default]\ncredential_process = {program} one\n    'two #2'\n"
        assert start(config).open().key_id() == "PROCESS"
        assert (tmp_path / "arguments").read_text() == "one,two #2,"


def test_a_process_runs_again_only_when_its_keys_near_their_end(start, tmp_path):
    answer = {**ANSWER, "SessionToken": "t", "Expiration": "2026-01-01T02:00:00+01:00"}
    probe = start(process(f"echo >>~/runs; echo {shlex.quote(json.dumps(answer))}")).open()
    for minutes, runs in [(0, 1), (44, 1), (46, 2)]:
        probe.set(minutes * 60)
        assert probe.sign()["X-Amz-Security-Token"] == "t"
        assert len((tmp_path / "runs").read_text()) == runs


def test_a_process_cannot_eat_our_input(start):
    assert start(process(f"cat; echo {shlex.quote(json.dumps(ANSWER))}")).open().key_id()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (process("echo hush; echo hush >&2; exit 3"), "sh: it exited with status 3"),
        (process("kill -9 $$ # hush"), "signal 9 ended it"),
        (process("echo hush"), "its answer is not JSON"),
        (process("yes hush"), "it printed more than 65536 bytes"),
        (printing({**ANSWER, "Version": 2}), 'lacks "Version": 1'),
        (printing({"Version": 1, "inner": ANSWER}), "AccessKeyId is missing"),
        (printing({**ANSWER, "Expiration": "hush"}), "Expiration is not a time"),
        ("[default]\ncredential_process = KEY=hush tool", "KEY: cannot start it"),
        ("[default]\ncredential_process = tool 'hush", "has an open quote"),
    ],
)
def test_a_failing_process_is_reported_without_its_secrets(start, capfd, config, message):
    with pytest.raises(Failure, match=message) as failure:
        start(config).open().sign()
    assert "hush" not in str(failure.value) + capfd.readouterr().err


def test_a_process_that_hangs_runs_into_the_timeout(start):
    probe = start(process("exec sleep 600")).open()
    probe.set(timeout=0.05)
    with pytest.raises(Failure, match=r"busy: .*did not finish in time"):
        probe.sign()


def test_cancelling_a_call_ends_its_process(start, tmp_path):
    probe = start(process("echo $$ >~/id; : >~/cancel; exec sleep 600")).open()
    with pytest.raises(Failure, match="cancelled"):
        probe.sign()
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "id").read_text()), 0)
