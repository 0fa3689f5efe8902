"""Profiles with a role_arn, against an STS on loopback."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import pytest
from aws_probe import KEYS, Failure, Probe, Request, Server, in_turn
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import AssumeRoleCredentialFetcher, Credentials
from botocore.utils import JSONFileCache

Start = Callable[..., Probe]
Serve = Callable[..., Server]

BASE = "[profile base]\naws_access_key_id = BASE\naws_secret_access_key = secret\n"


def role(name: str, *lines: str) -> str:
    return "\n".join([f"[profile {name}]", f"role_arn = {name.upper()}", *lines, ""])


def grant(request: Request) -> tuple[int, str]:
    """Gives keys that are named after the role."""
    key_id = dict(parse_qsl(request.body))["RoleArn"]
    return (
        200,
        f"""<R><AccessKeyId>{key_id}</AccessKeyId><SecretAccessKey>secret</SecretAccessKey>
        <SessionToken>t</SessionToken><Expiration>2026-01-01T01:00:00Z</Expiration></R>""",
    )


def signers(sts: Server) -> list[str]:
    found = (
        re.search("Credential=([^/]*)", r.headers["Authorization"] or "") for r in sts.requests
    )
    return [match[1] if match else "nobody" for match in found]


@pytest.fixture
def sts(serve: Serve) -> Server:
    return serve(grant)


@pytest.fixture
def app(start: Start, sts: Server) -> Start:
    def app(config: str, **variables: Any) -> Probe:
        probe = start(config, AWS_PROFILE="app", AWS_ENDPOINT_URL_STS=sts.url, **variables)
        probe.open()
        return probe

    return app


def test_a_role_is_assumed_with_its_settings_and_botocores_signature(
    app: Start, sts: Server
) -> None:
    lines = ["external_id = a&b", "role_session_name = me", "duration_seconds = 900"]
    assert app(BASE + role("app", "source_profile = base", *lines)).key_id() == "APP"
    [sent] = sts.requests
    assert dict(parse_qsl(sent.body)) == {
        "Action": "AssumeRole",
        "Version": "2011-06-15",
        "RoleArn": "APP",
        "RoleSessionName": "me",
        "ExternalId": "a&b",
        "DurationSeconds": "900",
    }
    headers = {name: sent.headers[name] for name in ("Content-Type", "X-Amz-Date")}
    request = AWSRequest("POST", sts.url + "/", headers, sent.body)
    request.context["timestamp"] = headers["X-Amz-Date"]
    auth = SigV4Auth(Credentials("BASE", "secret"), "sts", "us-east-1")
    signature = auth.signature(
        auth.string_to_sign(request, auth.canonical_request(request)), request
    )
    assert sent.headers["Authorization"].endswith(f"Signature={signature}")


def test_a_chain_is_followed_again_before_its_keys_expire(app: Start, sts: Server) -> None:
    probe = app(BASE + role("hub", "source_profile = base") + role("app", "source_profile = hub"))
    for minutes, rounds in [(0, 1), (44, 1), (46, 2)]:
        probe.set(minutes * 60)
        assert (probe.key_id(), signers(sts)) == ("APP", ["BASE", "HUB"] * rounds)
    assert sts.requests[1].headers["X-Amz-Security-Token"] == "t"


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (role("app", "source_profile = app", *BASE.splitlines()[1:]), ["BASE"]),
        (
            BASE + "role_arn = X\nsource_profile = y\n" + role("app", "source_profile = base"),
            ["BASE"],
        ),
        (
            role("ci", "web_identity_token_file = JWT") + role("app", "source_profile = ci"),
            ["nobody", "CI"],
        ),
    ],
    ids=["its own source", "a source's keys beat its role", "web identity"],
)
def test_the_source_is_the_one_that_botocore_takes(
    app: Start, sts: Server, tmp_path: Path, config: str, expected: list[str]
) -> None:
    (tmp_path / "jwt").write_text("jwt")
    variables = {"AWS_WEB_IDENTITY_TOKEN_FILE": tmp_path / "jwt", "AWS_ROLE_ARN": "OTHER"}
    assert app(config.replace("JWT", str(tmp_path / "jwt")), **variables).key_id() == "APP"
    assert signers(sts) == expected


def test_each_credential_source_serves(start: Start, serve: Serve, sts: Server) -> None:
    def keys(key_id: str) -> tuple[int, str]:
        return 200, json.dumps({"AccessKeyId": key_id, "SecretAccessKey": "s"})

    variables = {
        **KEYS,
        "AWS_ENDPOINT_URL_STS": sts.url,
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": serve(in_turn(keys("ECS"))).url,
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": serve(
            in_turn((200, "s"), (200, "r"), keys("EC2"))
        ).url,
        "AWS_EC2_METADATA_DISABLED": None,
    }
    for source in ("Environment", "EcsContainer", "Ec2InstanceMetadata"):
        probe = start(role("app", f"credential_source = {source}"), **variables)
        assert probe.open(profile="app").key_id() == "APP"
    assert signers(sts) == ["AKID", "ECS", "EC2"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (role("app"), "needs exactly one of"),
        (role("app", "source_profile = base", "credential_source = Environment"), "exactly one of"),
        (role("app", "source_profile = bsae"), 'the profile "bsae" is in neither'),
        (role("app", "source_profile = default"), 'source_profile of "app", has no credentials'),
        (role("app", "source_profile = app"), "in a cycle"),
        (
            role("app", "source_profile = b") + role("b", "source_profile = app"),
            '"b" leads back to "app"',
        ),
        (role("app", "credential_source = Laptop"), "must be Environment"),
        (role("app", "credential_source = Environment"), "AWS_ACCESS_KEY_ID is not set"),
        (role("app", "credential_source = EcsContainer"), "no container endpoint"),
        (role("app", "credential_source = Ec2InstanceMetadata"), "METADATA_DISABLED"),
        (role("app", "source_profile = base", "duration_seconds = 1h"), "not a whole number"),
        ("[profile app]\nsource_profile = base\nrole = APP", "lacks role_arn"),
        (
            "".join(role("app" + "x" * n, "source_profile = appx" + "x" * n) for n in range(40)),
            "more than 32 roles",
        ),
    ],
    ids=lambda value: value[-20:],
)
def test_a_broken_role_names_its_cause(app: Start, sts: Server, config: str, message: str) -> None:
    with pytest.raises(Failure, match=message):
        app(BASE + config).sign()
    assert sts.requests == []


def test_throttling_is_retried_and_a_refusal_has_its_request_id(app: Start, sts: Server) -> None:
    error = "<E><Code>{}</Code><Message>hush</Message><RequestId>R-1</RequestId></E>"
    sts.answer = in_turn((400, error.format("Throttling")), (403, error.format("AccessDenied")))
    with pytest.raises(Failure) as failure:
        app(BASE + role("app", "source_profile = base")).sign()
    assert str(failure.value) == (
        "io: AWS credentials: assume APP: STS: HTTP status 403, AccessDenied (request id R-1)"
    )
    assert len(sts.requests) == 2


@pytest.mark.parametrize(
    ("lines", "arguments", "zone"),
    [
        ([], {}, "+00:00"),
        (
            ["external_id = a/b", "role_session_name = me", "duration_seconds = 900"],
            {"ExternalId": "a/b", "RoleSessionName": "me", "DurationSeconds": 900},
            "UTC",
        ),
    ],
)
def test_a_role_with_mfa_comes_from_the_clis_cache(
    app: Start, sts: Server, tmp_path: Path, lines: list[str], arguments: dict[str, Any], zone: str
) -> None:
    probe = app(BASE + role("app", "source_profile = base", "mfa_serial = arn:mfa/me", *lines))
    advice = "run `aws sts get-caller-identity --profile app`"
    with pytest.raises(Failure, match=f"needs an MFA code.*{advice}"):
        probe.sign()

    fetcher = AssumeRoleCredentialFetcher(
        None, None, "APP", {"SerialNumber": "arn:mfa/me", **arguments}
    )
    keys = {"AccessKeyId": "MFA", "SecretAccessKey": "s", "SessionToken": "t"}
    cache = JSONFileCache(str(tmp_path / ".aws/cli/cache"))
    cache[fetcher._cache_key] = {
        "Credentials": {**keys, "Expiration": f"2026-01-01T01:00:00{zone}"}
    }
    assert probe.key_id() == "MFA"
    probe.set(3600)
    with pytest.raises(Failure, match=f"has expired; {advice}"):
        probe.sign()
    assert sts.requests == []
