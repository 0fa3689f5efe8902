"""The routes that the console stands on."""

import re
from pathlib import Path

import pytest

CONSOLE = Path(__file__).parents[2] / "src" / "server" / "console"


def test_a_long_read_by_time_goes_on_across_time_slices(serve, tally):
    days = ["2026-01-02" if n % 9000 == 0 else "2026-01-01" for n in range(1, 40001)]
    lines = (
        f'{{"position":{n},"time":"{day}T12:00:00Z","type":"T"}}\n' for n, day in enumerate(days, 1)
    )
    tally("import", "--events", input="".join(lines))
    server = serve(tally)
    for backwards in "false", "true":
        found = server.ok("GET", "/v1/read", since="2026-01-02", backwards=backwards)
        assert sorted(event["position"] for event in found["events"]) == [9000, 18000, 27000, 36000]
        assert found["head"] == 40000
    assert server.ok("GET", "/v1/read", since="2026-01-02", limit=2)["head"] == 18000
    assert server.ok("GET", "/v1/count", until="2026-01-02") == {"count": 39996}
    assert "since: " in server.problem(400, "GET", "/v1/read", since="today")["detail"]


@pytest.mark.parametrize(("kind", "field"), [("counters", "value"), ("checkpoints", "position")])
def test_listings_come_in_pages(server, kind, field):
    for name in "abc":
        server.ok("PUT", f"/v1/{kind}/{name}", {field: 0})

    def names(**parameters):
        return "".join(each["name"] for each in server.ok("GET", f"/v1/{kind}", **parameters)[kind])

    assert [names(limit=0), names(limit=2), names(start_after="a", limit=9)] == ["", "ab", "bc"]
    server.problem(400, "GET", f"/v1/{kind}", start_after="x" * 513)


def test_the_status_names_the_token_and_never_shows_it(serve, tally):
    secret = "0123456789abcdef"
    (tally.folder / "tokens").write_text(f"on-call consume {secret}\n")
    server = serve(tally, "--tokens", "tokens")
    for path in "/v1/status", "/v1/stats", "/v1/count":
        server.problem(401, "GET", path)
    reply = server.request("GET", "/v1/status", headers={"Authorization": f"Bearer {secret}"})
    assert (reply.json["token"], reply.json["permissions"]) == ("on-call", ["read", "consume"])
    assert secret not in reply.text


def test_another_site_may_link_to_the_console_but_not_ask_the_store(server):
    elsewhere = {"Sec-Fetch-Site": "cross-site"}
    home = server.request("GET", "/", headers=elsewhere)
    assert (home.status, home.headers["Location"]) == (302, "console/")
    assert server.request("GET", "/console/", headers=elsewhere).status == 200
    for path in "/v1/status", "/v1/stats", "/v1/count":
        server.problem(403, "GET", path, headers=elsewhere)
    server.problem(403, "GET", "/console/", headers={"Host": "tally.example"})


def test_every_file_of_the_console_is_served_whole_under_the_policy(server):
    files = [file for file in CONSOLE.iterdir() if file.suffix != ".json"]
    assert len(files) > 3
    for file in files:
        reply = server.request("GET", f"/console/{file.name}")
        assert reply.text == file.read_text(encoding="utf-8")
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        policy = reply.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none';")
        assert set(re.findall(r"'(.*?)'", policy)) == {"none", "self", "script"}
    server.problem(404, "GET", "/console/..%2Fserver.c")
