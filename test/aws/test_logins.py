"""Logins that the AWS CLI has saved, by SSO or `aws login`, against services on loopback."""

import base64
import json
import os
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
from aws_probe import START, Failure, Probe, Request, Server, in_turn
from botocore.utils import JSONFileCache, LoginTokenLoader, SSOTokenLoader

Start = Callable[..., Probe]
Serve = Callable[..., Server]

ACCOUNT = "[default]\nsso_account_id = 123456789012\nsso_role_name = Dev+Ops\n"
PORTAL = "sso_start_url = https://corp.test/start\nsso_region = eu-west-1\n"
SESSION = f"{ACCOUNT}sso_session = corp\n[sso-session corp]\n{PORTAL}"
LOGIN = "[default]\nlogin_session = arn:aws:iam::123456789012:user/me\n"

FRESH, DUE, EXPIRED = "2026-01-01T08:00:00Z", "2026-01-01T00:04:00Z", "2025-12-31T23:00:00Z"
CLIENT = {"clientId": "id", "clientSecret": "hush-client", "refreshToken": "hush-refresh"}
RENEWAL = (200, json.dumps({"accessToken": "NEW", "expiresIn": 3600, "refreshToken": "next"}))
REFUSAL = (400, '{"error":"invalid_grant","error_description":"hush"}', ("x-amzn-RequestId", "R-1"))


def role_credentials(request: Request) -> tuple[int, str]:
    """Gives keys that are named after the token, and last until one o'clock."""
    keys = {
        "accessKeyId": request.headers["x-amz-sso_bearer_token"],
        "secretAccessKey": "s",
        "sessionToken": "t",
        "expiration": int(START.timestamp() + 3600) * 1000,
    }
    return 200, json.dumps({"roleCredentials": keys})


class Sso:
    """Files are named and written by botocore."""

    def __init__(self, start: Start, serve: Serve, home: Path) -> None:
        self.start = start
        self.portal = serve(role_credentials)
        self.oidc = serve(in_turn(RENEWAL, REFUSAL))
        self.folder = home / ".aws/sso/cache"
        self.tokens = SSOTokenLoader(JSONFileCache(str(self.folder)))

    def save(self, expiry: str, session: str | None = "corp", **more: Any) -> None:
        token = {"accessToken": "OLD", "expiresAt": expiry, **more}
        self.tokens.save_token("https://corp.test/start", token, session)

    def open(self, config: str = SESSION, **variables: Any) -> Probe:
        urls = {"AWS_ENDPOINT_URL_SSO": self.portal.url, "AWS_ENDPOINT_URL_SSO_OIDC": self.oidc.url}
        probe = self.start(config, **urls, **variables)
        probe.open()
        return probe


@pytest.fixture
def sso(start: Start, serve: Serve, tmp_path: Path) -> Sso:
    return Sso(start, serve, tmp_path)


def failure_of(probe: Probe) -> str:
    with pytest.raises(Failure) as failure:
        probe.sign()
    assert "hush" not in str(failure.value)
    return str(failure.value)


@pytest.mark.parametrize(("config", "session"), [(SESSION, "corp"), (ACCOUNT + PORTAL, None)])
def test_an_sso_token_is_exchanged_for_keys(sso: Sso, config: str, session: str | None) -> None:
    sso.save(FRESH, session, **CLIENT)
    probe = sso.open(config)
    for minutes, asked in [(0, 1), (44, 1), (46, 2)]:
        probe.set(minutes * 60)
        assert (probe.key_id(), len(sso.portal.requests)) == ("OLD", asked)
    path = "/federation/credentials?role_name=Dev%2BOps&account_id=123456789012"
    assert sso.portal.requests[0][:2] == ("GET", path)
    assert sso.oidc.requests == []


@pytest.mark.parametrize("expiry", [DUE, EXPIRED])
def test_an_sso_token_is_refreshed_and_saved_for_the_cli(sso: Sso, expiry: str) -> None:
    kept = {**CLIENT, "unknown": [1.50, None, True, {"é": '"\n'}, []]}
    sso.save(expiry, **kept)
    assert sso.open().key_id() == "NEW"
    [request] = sso.oidc.requests
    assert request[:2] == ("POST", "/token")
    assert json.loads(request.body) == {"grantType": "refresh_token", **CLIENT}
    new = {"accessToken": "NEW", "expiresAt": "2026-01-01T01:00:00Z", "refreshToken": "next"}
    assert sso.tokens("", "corp") == kept | new
    assert [path.stat().st_mode & 0o777 for path in sso.folder.iterdir()] == [0o600]


def test_processes_that_start_together_all_get_the_one_refreshed_token(sso: Sso) -> None:
    sso.save(EXPIRED, **CLIENT)
    probes = [sso.open() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(Probe.key_id, probes)) == ["NEW"] * 4
    assert len(sso.oidc.requests) == 1


def test_a_refresh_that_the_cli_made_first_is_taken(sso: Sso) -> None:
    def refuse(request: Request) -> Any:
        sso.save(FRESH, accessToken="THEIRS")
        return REFUSAL

    sso.save(EXPIRED, **CLIENT)
    sso.oidc.answer = refuse
    assert sso.open().key_id() == "THEIRS"


def test_a_refused_refresh_matters_only_once_the_token_has_expired(sso: Sso) -> None:
    sso.oidc.answer = in_turn(REFUSAL)
    sso.save(DUE, **CLIENT)
    assert sso.open().key_id() == "OLD"
    sso.save(EXPIRED, **CLIENT)
    assert failure_of(sso.open()).endswith(
        "400, invalid_grant (request id R-1); run `aws sso login --profile default`"
    )


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_refresh_token_is_not_spent_if_the_next_cannot_be_saved(sso: Sso) -> None:
    sso.save(EXPIRED, **CLIENT)
    sso.folder.chmod(0o500)
    assert "write to" in failure_of(sso.open())
    sso.folder.chmod(0o700)
    assert sso.oidc.requests == []


def test_without_a_valid_login_no_other_identity_is_tried(sso: Sso) -> None:
    probe = sso.open(credentials="[default]\naws_access_key_id = A\naws_secret_access_key = s")
    advice = "; run `aws sso login --profile default`"
    assert failure_of(probe).endswith("you are not logged in" + advice)
    sso.save(EXPIRED)
    assert failure_of(probe).endswith("the login has expired" + advice)
    next(sso.folder.iterdir()).write_text('{"accessToken": "hush')
    assert failure_of(probe).endswith(".json is damaged" + advice)

    sso.save(FRESH, accessToken="hush")
    sso.portal.answer = in_turn((401, '{"message":"hush"}', ("x-amzn-RequestId", "R-2")), (403, ""))
    assert failure_of(probe).endswith("HTTP status 401 (request id R-2)" + advice)
    assert failure_of(probe).endswith("role Dev+Ops in account 123456789012: HTTP status 403")

    sso.save(FRESH)
    sso.portal.answer = role_credentials
    assert probe.key_id() == "OLD"


def test_sso_can_be_the_source_of_a_role(sso: Sso, serve: Serve) -> None:
    sts = serve(
        in_turn((200, "<R><AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>s</SecretAccessKey></R>"))
    )
    config = SESSION + "[profile app]\nrole_arn = r\nsource_profile = default\n"
    probe = sso.open(config, AWS_PROFILE="app", AWS_ENDPOINT_URL_STS=sts.url)
    assert failure_of(probe).endswith("`aws sso login --profile default`")
    sso.save(FRESH)
    assert probe.key_id() == "ROLE"
    assert "Credential=OLD/" in sts.requests[0].headers["Authorization"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (ACCOUNT, "sso_start_url is missing"),
        (SESSION.replace("sso_role_name", "role"), "sso_role_name is missing"),
        (ACCOUNT + "sso_session = crop", "no [sso-session crop]"),
        (SESSION + "[default]\nsso_region = us-east-1", "sso_region differs"),
        (SESSION.replace("eu-west-1", "a.test/"), "is not an AWS Region"),
        ("[default]\nsso_session = corp", "lacks sso_account_id and sso_role_name"),
    ],
)
def test_broken_sso_settings_are_named(sso: Sso, config: str, message: str) -> None:
    sso.save(FRESH)
    failure = failure_of(sso.open(config))
    assert failure.startswith("invalid: ")
    assert message in failure


def openssl(*arguments: str | Path, given: bytes = b"") -> bytes:
    return subprocess.run(
        ["openssl", *arguments], input=given, check=True, capture_output=True
    ).stdout


def save_login(home: Path, expiry: str, key: str) -> LoginTokenLoader:
    keys = {"accessKeyId": "OLD", "secretAccessKey": "hush", "sessionToken": "t", "accountId": "1"}
    token = {"accessToken": {**keys, "expiresAt": expiry}, "clientId": "id", "refreshToken": "hush"}
    tokens = LoginTokenLoader(JSONFileCache(str(home / ".aws/login/cache")))
    tokens.save_token(LOGIN.split()[-1], {**token, "dpopKey": key, "idToken": "kept"})
    return tokens


def unpadded(text: str) -> bytes:
    assert not set(text) & set("+/=")
    return base64.urlsafe_b64decode(text + "==")


def verified_claims(proof: str, folder: Path) -> Any:
    """The proof must name key.pem's public key, and OpenSSL must accept its signature."""
    header, claims, signature = map(unpadded, proof.split("."))
    fields = json.loads(header)
    assert (fields["typ"], fields["alg"], fields["jwk"]["crv"]) == ("dpop+jwt", "ES256", "P-256")
    public = openssl("pkey", "-in", folder / "key.pem", "-pubout", "-outform", "DER")
    assert unpadded(fields["jwk"]["x"]) + unpadded(fields["jwk"]["y"]) == public[-64:]
    r, s = signature[:32].hex(), signature[32:].hex()
    (folder / "pair").write_text(f"asn1=SEQUENCE:p\n[p]\nr=INTEGER:0x{r}\ns=INTEGER:0x{s}")
    openssl("asn1parse", "-genconf", folder / "pair", "-out", folder / "signature")
    check = ("-prverify", folder / "key.pem", "-signature", folder / "signature")
    openssl("dgst", "-sha256", *check, given=proof.rpartition(".")[0].encode())
    return json.loads(claims)


@pytest.mark.parametrize(
    "generate",
    ["ecparam -genkey -noout -name prime256v1", "genpkey -algorithm EC -pkeyopt group:P-256"],
)
def test_a_login_is_refreshed_with_proof_of_its_key(
    start: Start, serve: Serve, tmp_path: Path, generate: str
) -> None:
    key = openssl(*generate.split()).decode()
    (tmp_path / "key.pem").write_text(key)
    tokens = save_login(tmp_path, "2026-01-01T00:15:00Z", key)
    keys = {"accessKeyId": "NEW", "secretAccessKey": "s2", "sessionToken": "t2"}
    answer = {"accessToken": keys, "expiresIn": 900, "refreshToken": "next"}
    signin = serve(in_turn((200, json.dumps(answer)), (401, '{"error":"TOKEN_EXPIRED"}')))
    probe = start(LOGIN, AWS_ENDPOINT_URL_SIGNIN=signin.url).open()
    assert (probe.key_id(), signin.requests) == ("OLD", [])

    probe.set(12 * 60)
    assert probe.key_id() == "NEW"
    [request] = signin.requests
    sent = {"grantType": "refresh_token", "clientId": "id", "refreshToken": "hush"}
    assert (request.path, json.loads(request.body)) == ("/v1/token", sent)
    claims = verified_claims(request.headers["DPoP"], tmp_path)
    assert len(claims.pop("jti")) == 36
    assert claims == {
        "htm": "POST",
        "htu": signin.url + "/v1/token",
        "iat": START.timestamp() + 720,
    }
    saved = tokens.load_token(LOGIN.split()[-1])
    assert saved["accessToken"] == {**keys, "accountId": "1", "expiresAt": "2026-01-01T00:27:00Z"}
    assert (saved["refreshToken"], saved["dpopKey"], saved["idToken"]) == ("next", key, "kept")

    probe.set(3600)
    assert failure_of(probe).endswith("401, TOKEN_EXPIRED; run `aws login --profile default`")


def test_a_login_that_is_missing_or_damaged_says_what_to_run(
    start: Start, serve: Serve, tmp_path: Path
) -> None:
    probe = start(LOGIN, AWS_ENDPOINT_URL_SIGNIN=serve(in_turn(REFUSAL)).url).open()
    assert failure_of(probe).endswith("not logged in; run `aws login --profile default`")
    save_login(tmp_path, EXPIRED, "hush")
    assert failure_of(probe).endswith("not a P-256 key; run `aws login --profile default`")
