"""Signatures, with botocore as the judge."""

import random
import string
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from aws_probe import KEYS, START
from botocore import auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

CLUSTER = "abcdefghijklmnopqrstuvwxyz.dsql.us-east-1.on.aws"
TARGET = {"Content-Type": "application/x-amz-json-1.0", "X-Amz-Target": "DynamoDB_20120810.Query"}


@pytest.fixture
def judge(monkeypatch):
    def judge(signer, seconds=0, **parts):
        now = (START + timedelta(seconds=seconds)).replace(tzinfo=None)
        monkeypatch.setattr(auth, "get_current_datetime", lambda: now)
        request = AWSRequest(**parts)
        signer.add_auth(request)
        return request

    return judge


def dynamodb_signer(token=None):
    return auth.SigV4Auth(Credentials("AKID", "secret", token), "dynamodb", "us-east-1")


@pytest.mark.parametrize("token", [None, "a/b+c="])
@pytest.mark.parametrize(
    "endpoint",
    [
        "",
        "http://localhost:8000",
        "https://example.test:443",
        "https://example.test/a%20b//c~d/",
        "http://[::1]:4566/",
    ],
)
def test_a_request_to_any_endpoint_is_signed_as_botocore_does(start, judge, endpoint, token):
    probe = start(**KEYS, AWS_SESSION_TOKEN=token).open(endpoint=endpoint)
    signed = probe.sign("POST", probe.endpoint, '{"é":1}', TARGET)
    parts = {"method": "POST", "url": endpoint or probe.endpoint, "data": '{"é":1}'.encode()}
    expected = judge(dynamodb_signer(token), headers=TARGET, **parts)
    assert signed.pop("Host") == urlsplit(probe.endpoint).netloc
    assert signed == dict(expected.headers)


def test_random_requests_on_many_days_are_signed_as_botocore_does(start, judge):
    probe = start(**KEYS).open()
    rng = random.Random(1)

    def text(letters, most):
        return "".join(rng.choices(letters, k=rng.randint(1, most)))

    for _ in range(200):
        seconds = rng.choice([86399, 86400, rng.randrange(10**8)])
        headers = {f"X-{text('aB-', 3)}": text('a  ,;"/', 12) + "z" for _ in range(3)}
        method, body = rng.choice(["GET", "PUT", "POST"]), text(string.printable + "ü€", 500)
        probe.set(seconds)
        signed = probe.sign(method, probe.endpoint, body, headers)
        parts = {"method": method, "url": probe.endpoint, "data": body.encode()}
        expected = judge(dynamodb_signer(), seconds, headers=headers, **parts)
        assert signed["Authorization"] == expected.headers["Authorization"]


def test_signing_again_replaces_the_old_signature_and_token(start):
    old = start(**KEYS, AWS_SESSION_TOKEN="old").open().sign(headers=TARGET)
    probe = start(**KEYS).open()
    assert probe.sign(headers=old) == probe.sign(headers=TARGET)


@pytest.mark.parametrize(
    ("role", "session", "signature"),
    [
        ("admin", None, "6b91d6c51eb4c1858079d5db6ca03254988803817e8489c507c90fb4bd1fc590"),
        ("app", "a/b+c=", "769492e90de2bf5e60ee32537ecd5467878df934d19c57ace147897c9708c5e1"),
    ],
)
def test_a_dsql_token_matches_its_vector_and_botocore(start, judge, role, session, signature):
    [token] = start(**KEYS, AWS_SESSION_TOKEN=session).open("dsql").ask("token", CLUSTER, role)
    assert token.startswith(f"{CLUSTER}/?Action=")
    assert token.endswith(f"&X-Amz-Signature={signature}")

    signer = auth.SigV4QueryAuth(Credentials("AKID", "secret", session), "dsql", "us-east-1", 900)
    action = "DbConnectAdmin" if role == "admin" else "DbConnect"
    expected = judge(signer, method="GET", url=f"https://{CLUSTER}/?Action={action}")
    assert parse_qs(urlsplit(token).query) == parse_qs(urlsplit(expected.url).query)
