"""Credentials that a service hands out, and their refreshing, against mocks on loopback."""

import json
import threading
from urllib.parse import parse_qs

import pytest
from aws_probe import Failure, in_turn

ROLE = "arn:aws:iam::123456789012:role/app"
ROLES = "/latest/meta-data/iam/security-credentials/"


def keys(key_id, hour=1):
    expiration = f"2026-01-01T{hour:02}:00:00Z"
    body = {"AccessKeyId": key_id, "SecretAccessKey": "s", "Token": "t", "Expiration": expiration}
    return 200, json.dumps(body)


def sts_keys(key_id):
    return (
        200,
        f"""<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
        <AssumeRoleWithWebIdentityResult><Credentials>
          <SessionToken>a&#43;b</SessionToken><SecretAccessKey>secret</SecretAccessKey>
          <Expiration>2026-01-01T01:00:00Z</Expiration><AccessKeyId>{key_id}</AccessKeyId>
        </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>""",
    )


@pytest.fixture
def container(start, serve):
    def container(*answers, **variables):
        server = serve(in_turn(*answers))
        probe = start(AWS_CONTAINER_CREDENTIALS_FULL_URI=server.url + "/keys?id=7", **variables)
        return probe.open(), server.requests

    return container


@pytest.fixture
def web_identity(start, serve, tmp_path):
    def web_identity(*answers, **variables):
        (tmp_path / "jwt").write_text("a.b+c&d\n")
        server = serve(in_turn(*answers))
        usual = {"AWS_WEB_IDENTITY_TOKEN_FILE": tmp_path / "jwt", "AWS_ROLE_ARN": ROLE}
        return start(AWS_ENDPOINT_URL_STS=server.url, **usual | variables).open(), server.requests

    return web_identity


@pytest.fixture
def instance(start, serve):
    def instance(*answers, **variables):
        server = serve(in_turn(*answers))
        usual = {"AWS_EC2_METADATA_DISABLED": None, "AWS_EC2_METADATA_SERVICE_ENDPOINT": server.url}
        return start(**usual | variables).open(), server.requests

    return instance


def test_opening_asks_for_nothing(container):
    assert container(keys("A"))[1] == []


def test_the_container_endpoint_gets_its_token(container):
    probe, requests = container(keys("A"), AWS_CONTAINER_AUTHORIZATION_TOKEN="Basic abc")
    assert probe.sign()["X-Amz-Security-Token"] == "t"
    assert (requests[0].method, requests[0].path) == ("GET", "/keys?id=7")
    assert requests[0].headers["Authorization"] == "Basic abc"


def test_the_containers_token_file_wins_and_is_read_each_time(container, tmp_path):
    path = tmp_path / "token"
    probe, requests = container(
        keys("A"),
        AWS_CONTAINER_AUTHORIZATION_TOKEN="x",
        AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=path,
    )
    for seconds, token in [(0, "one"), (3600, "two")]:
        path.write_text(token + "\n")
        probe.set(seconds)
        probe.sign()
        assert requests[-1].headers["Authorization"] == token


def test_a_container_token_cannot_add_a_header(container):
    probe, requests = container(keys("A"), AWS_CONTAINER_AUTHORIZATION_TOKEN="a\r\nX: y")
    with pytest.raises(Failure, match="the Authorization header holds a line break"):
        probe.sign()
    assert requests == []


def test_a_passing_failure_is_retried_and_a_refusal_is_not(container):
    assert container((503, ""), b"", keys("A"))[0].key_id() == "A"
    probe, requests = container((403, "hush"))
    with pytest.raises(Failure, match=r"io: AWS credentials: container endpoint: HTTP status 403$"):
        probe.sign()
    assert len(requests) == 1


def test_keys_are_replaced_15_minutes_before_they_expire(container):
    probe, requests = container(keys("A"), keys("B", 2))
    for minutes, key_id in [(0, "A"), (44, "A"), (45, "B"), (104, "B")]:
        probe.set(minutes * 60)
        assert probe.key_id() == key_id
    assert len(requests) == 2


def test_old_keys_serve_while_their_source_fails_but_not_past_their_end(container):
    probe, requests = container(keys("A"), (403, ""))
    for seconds, asked in [(0, 1), (3000, 2), (3010, 2), (3040, 3)]:
        probe.set(seconds)
        assert (probe.key_id(), len(requests)) == ("A", asked)
    probe.set(3590)
    with pytest.raises(Failure, match="HTTP status 403"):
        probe.sign()


def test_keys_that_come_expired_are_tried_and_not_fetched_for_each_request(container):
    probe, requests = container(keys("A", 0))
    probe.set(600)
    assert (probe.key_id(), probe.key_id(), len(requests)) == ("A", "A", 1)


def test_refused_keys_are_reloaded_once(container):
    probe, _ = container(keys("A"), keys("B"), keys("C"))
    probe.sign()
    refused = probe.generation
    for _ in range(2):
        probe.ask("reload", refused)
        assert probe.key_id() == "B"


def test_a_web_identity_is_exchanged_unsigned_and_read_each_time(web_identity, tmp_path):
    probe, requests = web_identity(sts_keys("A"), sts_keys("B"), AWS_ROLE_SESSION_NAME="pod 1")
    assert (probe.key_id(), probe.sign()["X-Amz-Security-Token"]) == ("A", "a+b")
    assert "Authorization" not in requests[0].headers
    assert parse_qs(requests[0].body) == {
        "Action": ["AssumeRoleWithWebIdentity"],
        "Version": ["2011-06-15"],
        "RoleArn": [ROLE],
        "WebIdentityToken": ["a.b+c&d"],
        "RoleSessionName": ["pod 1"],
    }
    (tmp_path / "jwt").write_text("newer")
    probe.set(3000)
    assert probe.key_id() == "B"
    assert parse_qs(requests[1].body)["WebIdentityToken"] == ["newer"]


def test_a_profile_can_name_a_web_identity(web_identity, tmp_path):
    config = f"[default]\nrole_arn = other\nweb_identity_token_file = {tmp_path}/jwt\n"
    probe, requests = web_identity(sts_keys("A"), config=config, AWS_WEB_IDENTITY_TOKEN_FILE=None)
    assert probe.key_id() == "A"
    assert "RoleArn=other&" in requests[0].body
    assert "RoleSessionName=tally-" in requests[0].body


@pytest.mark.parametrize(
    ("answer", "variables", "message"),
    [
        ((400, "<E><Code>AccessDenied</Code><Message>hush</Message></E>"), {}, "400, AccessDenied"),
        ((200, "hush"), {}, "not XML"),
        ((200, "<a><AccessKeyId>hush</AccessKeyId></a>"), {}, "SecretAccessKey is missing"),
        (sts_keys("A"), {"AWS_ROLE_ARN": None}, "needs AWS_ROLE_ARN too"),
        (sts_keys("A"), {"AWS_WEB_IDENTITY_TOKEN_FILE": "no-such-file"}, "open no-such-file"),
    ],
)
def test_a_failed_exchange_names_its_cause_and_no_secret(web_identity, answer, variables, message):
    with pytest.raises(Failure, match=message) as failure:
        web_identity(answer, **variables)[0].sign()
    assert "hush" not in str(failure.value)


def test_an_instance_is_asked_by_imdsv2(instance):
    probe, requests = instance((200, "session"), (200, "app\n"), keys("A"))
    assert probe.key_id() == "A"
    steps = [(r.method, r.path, r.headers["x-aws-ec2-metadata-token"]) for r in requests]
    assert steps == [
        ("PUT", "/latest/api/token", None),
        ("GET", ROLES, "session"),
        ("GET", ROLES + "app", "session"),
    ]
    assert requests[0].headers["x-aws-ec2-metadata-token-ttl-seconds"] == "21600"


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([(403, "")], "gave no session: HTTP status 403"),
        ([b""], "gave no session"),
        ([(200, "session"), (404, "")], "this EC2 instance has no IAM role"),
        ([(200, "session"), (200, "../../user-data")], "not the name of a role"),
    ],
)
def test_an_instance_without_keys_says_why(instance, answers, message):
    probe, requests = instance(*answers)
    with pytest.raises(Failure, match=f"io: .*{message}"):
        probe.sign()
    assert len(requests) == len(answers)


@pytest.mark.parametrize("allowed", [True, False])
def test_imdsv1_serves_where_the_sessions_reply_is_lost(start, serve, allowed):
    over = threading.Event()

    def answer(request):
        if request.method == "PUT":
            return over.wait() and b""
        return (200, "app") if request.path == ROLES else keys("A")

    probe = start(
        AWS_EC2_METADATA_DISABLED=None,
        AWS_EC2_METADATA_SERVICE_ENDPOINT=serve(answer).url,
        AWS_EC2_METADATA_V1_DISABLED=not allowed,
    ).open()
    try:
        if allowed:
            assert probe.key_id() == "A"
        else:
            with pytest.raises(Failure, match="gave no session"):
                probe.sign()
    finally:
        over.set()


def test_a_profile_that_loses_its_keys_does_not_fall_back_on_the_machines(container, tmp_path):
    text = "[default]\naws_access_key_id = FILE\naws_secret_access_key = s"
    probe, requests = container(keys("A"), credentials=text)
    assert probe.key_id() == "FILE"
    (tmp_path / ".aws/credentials").unlink()
    probe.ask("reload", probe.generation)
    with pytest.raises(Failure, match='the profile "default" no longer has any'):
        probe.sign()
    assert requests == []


def test_a_disabled_metadata_service_is_not_asked(instance):
    probe, requests = instance((200, ""), AWS_EC2_METADATA_DISABLED="true")
    with pytest.raises(Failure, match="no AWS credentials"):
        probe.sign()
    assert requests == []


def test_the_platforms_keys_never_pass_through_a_proxy(container, instance, serve):
    proxy = serve(in_turn((502, "")))
    assert container(keys("A"), http_proxy=proxy.url)[0].key_id() == "A"
    assert instance((200, "s"), (200, "app"), keys("B"), http_proxy=proxy.url)[0].key_id() == "B"
    assert proxy.requests == []
