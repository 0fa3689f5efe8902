"""Tokens, TLS, and what keeps web pages away from a server that has no token."""

import subprocess

import pytest

EVENT = {"type": "T"}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def guarded(serve, tally):
    (tally.folder / "token").write_bytes(b"write-secret\r\n")
    tally.env |= {"TALLY_TOKEN": "overridden", "TALLY_READ_TOKEN": "read-secret"}
    return serve(tally, "--token-file", "token")


def test_only_the_whole_token_will_do(guarded):
    near = ["", "write-secre", "write-secrett", "WRITE-SECRET", "overridden", "x" * 9000]
    for headers in [{}, {"Authorization": "Basic write-secret"}, *map(bearer, near)]:
        guarded.problem(401, "POST", "/v1/append", EVENT, headers)
    assert guarded.request("GET", "/nowhere").headers["WWW-Authenticate"] == "Bearer"
    anywhere = {"Authorization": "bearer  write-secret ", "Host": "tally.example"}
    assert guarded.ok("POST", "/v1/append", EVENT, anywhere) == {"first": 1, "last": 1}
    assert "secret" not in guarded.stop()


def test_each_route_needs_the_right_that_its_work_does(guarded):
    for template, operations in guarded.ok("GET", "/v1/openapi.json")["paths"].items():
        path = template.replace("{name}", "style.css")
        for method in map(str.upper, operations):
            public = path in ("/", "/health", "/v1/openapi.json") or path.startswith("/console")
            reads = method == "GET" or path in ("/v1/read", "/v1/subscribe", "/v1/count")
            assert guarded.open(method, path).status in ((200, 302) if public else (401,))
            status = guarded.open(method, path, None, bearer("read-secret")).status
            assert status in ((200, 302, 400) if reads else (403,))


@pytest.mark.parametrize(
    ("options", "variables", "cause"),
    [
        ("--listen 0.0.0.0:0", {}, "needs a token"),
        ("--listen [::]:0", {}, "needs a token"),
        ("--listen 127.0.0.1", {}, "and a port"),
        ("--listen 127.0.0.1:65536", {}, "and a port"),
        ("", {"TALLY_TOKEN": ""}, "1 to 512 visible"),
        ("", {"TALLY_TOKEN": "a secret"}, "without blanks"),
        ("", {"TALLY_TOKEN": "secret", "TALLY_READ_TOKEN": "secret"}, "must differ"),
        ("--token-file /dev/null", {}, "1 to 512 visible"),
        ("--token-file secret", {}, "--token-file: No such file"),
        ("--tls-cert /dev/null", {}, "needs --tls-key"),
        ("--tls-cert /dev/null --tls-key /dev/null", {}, "must be in PEM"),
        ("--max-connections 0", {}, "at least 1"),
    ],
)
def test_an_unsafe_or_bad_start_is_refused(tally, options, variables, cause):
    tally.env |= variables
    listen = [] if "--listen" in options else ["--listen", "127.0.0.1:0"]
    message = tally.fails(2, "serve", *listen, *options.split())
    assert cause in message
    assert "secret" not in message
    assert list(tally.folder.iterdir()) == []


def test_without_a_token_host_must_name_this_machine(server):
    for host in ["localhost", "LocalHost:8470", "127.0.0.1:1", "[::1]", "[::1]:8470"]:
        server.ok("GET", "/v1/head", None, {"Host": host})
    for host in [
        "",
        "page.example",
        "localhost.example",
        "127.0.0.1.example:80",
        "0.0.0.0",
        "[::1",
    ]:
        server.problem(403, "GET", "/v1/read", None, {"Host": host})


def test_without_a_token_a_browser_is_answered_only_in_its_address_bar_and_our_pages(server):
    server.ok("GET", "/v1/read", None, {"Sec-Fetch-Site": "none"})
    own = {"Origin": f"http://{server.url.netloc}", "Sec-Fetch-Site": "same-origin"}
    server.ok("POST", "/v1/append", EVENT, own)
    server.ok("GET", "/v1/openapi.json", None, {"Sec-Fetch-Site": "cross-site"})
    for headers in [
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": own["Origin"] + ".example"},
        {"Sec-Fetch-Site": "same-site"},
        own | {"Sec-Fetch-Site": "cross-site"},
    ]:
        server.problem(403, "GET", "/v1/read", None, headers)
        server.problem(403, "POST", "/v1/append", EVENT, headers)
    preflight = server.request("OPTIONS", "/v1/append", None, {"Origin": "http://page.example"})
    assert not any(name.startswith("Access-Control") for name in preflight.headers)


@pytest.mark.parametrize(
    "type",
    [None, "text/plain", "text/plain; application/json", "application/x-www-form-urlencoded"],
)
def test_what_a_form_can_send_writes_nothing(server, type):
    for path, body in [("/v1/append", EVENT), ("/append", EVENT), ("/v1/counters/n/next", None)]:
        server.problem(415, "POST", path, body, {"Content-Type": type})
    assert (server.types(), server.ok("GET", "/v1/counters")) == ([], {"counters": []})
    server.ok("POST", "/v1/append", EVENT, {"Content-Type": "Application/JSON; charset=utf-8"})


def test_tls_carries_appends_large_reads_and_streams(serve, tally):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=tally "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(command.split(), cwd=tally.folder, check=True, capture_output=True)
    server = serve(tally, "--tls-cert", "cert.pem", "--tls-key", "key.pem")
    assert server.url.scheme == "https"
    stream = server.open("GET", "/v1/subscribe", type="Live")
    assert stream.event()["event"] == "caught-up"
    server.append(*[{"type": "T", "data": "x" * 1000}] * 500, {"type": "Live"})
    assert len(server.types()) == 501
    assert stream.event()["id"] == 501
