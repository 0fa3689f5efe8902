"""Named tokens: what each may do, and reloading them."""

import http.client
import json
import signal

import pytest

EVENT = {"type": "T"}
PERMISSIONS = ["read", "consume", "write", "erase", "write,erase"]


def secret(name):
    return f"{name}-secret-0123456789"


def bearer(name):
    return {"Authorization": f"Bearer {secret(name)}"}


def line(name, permissions):
    return f"{name} {permissions} {secret(name)}\n"


def reload(server, text):
    """Gives what the server says about it."""
    (server.tally.folder / "tokens").write_text(text)
    server.process.send_signal(signal.SIGHUP)
    return server.process.stderr.readline().decode()


@pytest.fixture
def team(serve, tally):
    lines = (line(name.replace(",", "-"), name) for name in PERMISSIONS)
    (tally.folder / "tokens").write_text("".join(lines))
    return serve(tally, "--tokens", "tokens")


def needed(method, path):
    if method == "GET" or path in ("/v1/read", "/v1/count", "/v1/subscribe"):
        return "read"
    if path.startswith("/v1/checkpoints/") and method != "DELETE":
        return "consume"
    return "erase" if path == "/v1/erase" else "write"


def test_each_token_may_do_what_its_permissions_say_and_no_more(team):
    granted = {
        "read": {"read"},
        "consume": {"read", "consume"},
        "write": {"read", "consume", "write"},
        "erase": {"read", "erase"},
        "write-erase": {"read", "consume", "write", "erase"},
    }
    for template, operations in team.ok("GET", "/v1/openapi.json")["paths"].items():
        path = template.replace("{name}", "n")
        for method in map(str.upper, operations):
            for name, permissions in granted.items():
                status = team.open(method, path, None, bearer(name)).status
                assert status != 401
                assert (status != 403) == (needed(method, path) in permissions), (name, path)
    problem = team.problem(403, "POST", "/v1/append", EVENT, bearer("consume"))
    assert problem["detail"] == "this needs a token that may write"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffapi write api-secret-0123456789",
        "# name permissions token\r\n\r\n  api\twrite,read \t api-secret-0123456789 \r\n",
        "# a comment\rapi write api-secret-0123456789\r",
    ],
)
def test_the_file_may_be_saved_by_any_editor(serve, tally, text):
    (tally.folder / "tokens").write_bytes(text.encode())
    serve(tally, "--tokens", "tokens").ok("POST", "/v1/append", EVENT, bearer("api"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing\n", "has no token"),
        (f"\r\n\r\napi {secret('a')}\r\n", "line 3: write a name, permissions and a token"),
        (f"api read, write {secret('a')}\n", "line 1: write a name, permissions and a token"),
        (f"api {secret('a')} {secret('b')}\n", "line 1: the permissions are read, consume"),
        (f"{secret('a')} read api\n", "line 1: a token has 16 to 512"),
        (f"api read {'secret' * 100}\n", "line 1: a token has 16 to 512"),
        (f"a/b read {secret('a')}\n", "line 1: a name has 1 to 64"),
        (line("a", "read") + f"b write {secret('a')}\n", "line 2: each token must differ"),
        ("".join(line(f"n{n}", "read") for n in range(1001)), "line 1001: a server takes 1000"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_refused_by_its_line_and_never_quoted(tally, text, cause):
    (tally.folder / "tokens").write_bytes(text.encode())
    message = tally.fails(2, "serve", "--listen", "127.0.0.1:0", "--tokens", "tokens")
    assert cause in message
    assert "secret" not in message


def test_a_file_in_utf16_is_refused_as_such(tally):
    (tally.folder / "tokens").write_bytes(line("a", "read").encode("utf-16"))
    assert "UTF-16" in tally.fails(2, "serve", "--listen", "127.0.0.1:0", "--tokens", "tokens")


def test_sighup_replaces_the_tokens(team):
    assert "reloaded" in reload(team, line("new", "write") + line("write", "read"))
    team.ok("POST", "/v1/append", EVENT, bearer("new"))
    team.problem(403, "POST", "/v1/append", EVENT, bearer("write"))
    team.problem(401, "GET", "/v1/head", None, bearer("read"))


def test_a_bad_reload_keeps_the_tokens_and_never_opens_the_server(team):
    for text in ["", line("new", "write") + "oops"]:
        assert "the tokens stay as they were" in reload(team, text)
        team.ok("GET", "/v1/head", None, bearer("read"))
        team.problem(401, "GET", "/v1/head", None, bearer("new"))
        team.problem(401, "GET", "/v1/head")


def test_a_subscription_gets_nothing_more_once_its_token_is_gone(team):
    revoked, kept = (team.open("GET", "/v1/subscribe", None, bearer(n)) for n in ("read", "write"))
    assert revoked.event()["event"] == kept.event()["event"] == "caught-up"
    reload(team, line("write", "write"))
    team.ok("POST", "/v1/append", EVENT, bearer("write"))
    assert kept.event()["id"] == 1
    with pytest.raises(http.client.IncompleteRead) as cut:
        revoked.raw.read()
    assert b"data" not in cut.value.partial


def test_an_upload_is_refused_and_logged_by_name_if_its_token_goes_meanwhile(serve, tally):
    (tally.folder / "tokens").write_text(line("old", "write"))
    server = serve(tally, "--tokens", "tokens", "--request-log", "-")
    body = json.dumps(EVENT)
    upload = server.socket(
        f"POST /v1/append HTTP/1.1\nHost: localhost\nAuthorization: Bearer {secret('old')}\n"
        f"Content-Type: application/json\nContent-Length: {len(body)}\nExpect: 100-continue\n\n"
    )
    with upload.makefile("rb") as replies:
        assert b" 100 " in replies.readline() + replies.readline()
        reload(server, line("new", "write"))
        upload.sendall(body.encode())
        assert b" 401 " in replies.readline()
    logged = json.loads(server.process.stdout.readline())
    assert (logged["status"], logged["token"]) == (401, "old")
    assert server.ok("GET", "/v1/read", None, bearer("new"))["events"] == []


def test_sighup_reads_a_single_token_again_too(serve, tally):
    (tally.folder / "tokens").write_text(secret("old"))
    server = serve(tally, "--token-file", "tokens")
    reload(server, secret("new"))
    server.ok("POST", "/v1/append", EVENT, bearer("new"))
    server.problem(401, "GET", "/v1/head", None, bearer("old"))
