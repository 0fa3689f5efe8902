"""Counters and checkpoints."""

from urllib.parse import quote


def test_rivals_get_distinct_numbers(any_server):
    sent = [any_server.send("POST", "/v1/counters/invoice/next") for _ in range(25)]
    values = [any_server.reply(connection).read().json["value"] for connection in sent]
    assert sorted(values) == list(range(1, 26))


def test_a_counter_may_have_any_name(any_server):
    name = 'a/next?b=%41 +"é'
    path = "/v1/counters/" + quote(name, safe="")
    assert any_server.ok("GET", path) == {"name": name, "value": 0}
    assert any_server.ok("GET", "/v1/counters") == {"counters": []}
    assert any_server.ok("PUT", path, {"value": 10})["value"] == 10
    assert any_server.ok("POST", path + "/next", {"by": -13})["value"] == -3
    assert any_server.ok("GET", "/v1/counters") == {"counters": [{"name": name, "value": -3}]}


def test_a_refused_increment_changes_nothing(server):
    server.ok("PUT", "/v1/counters/n", {"value": 2**63 - 2})
    assert server.problem(422, "POST", "/v1/counters/n/next", {"by": 2})["code"] == "overflow"
    server.problem(400, "POST", "/v1/counters/n/next", {"delta": 1})
    server.problem(400, "POST", "/v1/counters/n/next", {"min": 2, "max": 1})
    server.problem(400, "POST", "/v1/counters/n%00x/next")
    server.problem(400, "PUT", "/v1/counters/n", {})
    assert server.ok("GET", "/v1/counters/n")["value"] == 2**63 - 2


def test_an_increment_takes_a_key_and_bounds(any_server):
    path, key = "/v1/counters/stock/next", {"Idempotency-Key": "order-7"}
    assert any_server.problem(409, "POST", path, {"by": -1, "min": 0})["code"] == "conflict"
    for _ in range(2):
        assert any_server.ok("POST", path, {"by": 2, "max": 2}, key)["value"] == 2
    any_server.problem(400, "POST", path, None, key)
    any_server.problem(409, "POST", path, {"max": 2})


def test_counters_and_checkpoints_are_deleted(server):
    for name in ["a/1", "a/2", "b"]:
        server.ok("POST", f"/v1/counters/{quote(name, safe='')}/next")
    assert server.ok("DELETE", "/v1/counters/a%2F1") == {"name": "a/1", "value": 0}
    assert server.ok("GET", "/v1/counters", prefix="a/")["counters"] == [
        {"name": "a/2", "value": 1}
    ]
    server.ok("PUT", "/v1/checkpoints/p", {"position": 0})
    server.ok("DELETE", "/v1/checkpoints/p")
    assert server.ok("GET", "/v1/checkpoints") == {"checkpoints": []}


def test_a_long_listing_is_whole(serve, tally):
    server = serve(tally, "--store", "memory:")
    names = [f"{n:0400}" for n in range(600)]
    for name in names:
        server.ok("POST", f"/v1/counters/{name}/next")
    assert [counter["name"] for counter in server.ok("GET", "/v1/counters")["counters"]] == names
    listed = server.ok("GET", "/v1/counters", prefix=names[100][:-2])["counters"]
    assert [counter["name"] for counter in listed] == names[100:200]


def test_a_checkpoint_only_rises_unless_it_is_reset(any_server):
    path = "/v1/checkpoints/mailer"
    head = any_server.append({"type": "A"}, {"type": "B"})["last"]
    assert any_server.ok("POST", path + "/advance", {"position": head})["position"] == head
    assert any_server.ok("POST", path + "/advance", {"position": 1})["position"] == head
    assert any_server.ok("PUT", path, {"position": 1}) == {"name": "mailer", "position": 1}
    assert any_server.ok("GET", path)["position"] == 1
    listed = any_server.ok("GET", "/v1/checkpoints")["checkpoints"]
    assert listed == [{"name": "mailer", "position": 1, "lag": head - 1}]


def test_a_wait_ends_when_the_checkpoint_arrives_or_the_time_is_up(any_server):
    path = "/v1/checkpoints/mailer"
    any_server.append(*[{"type": "T"}] * 7)
    waiting = any_server.send("GET", path + "/wait", position=5)
    assert (
        any_server.problem(503, "GET", path + "/wait", position=5, timeout_ms=0)["code"] == "busy"
    )
    any_server.problem(400, "GET", path + "/wait")
    any_server.problem(400, "GET", path + "/wait", position=2**53)
    any_server.problem(400, "GET", f"/v1/checkpoints/{'n' * 513}/wait", position=1)
    any_server.ok("POST", path + "/advance", {"position": 7})
    assert any_server.reply(waiting).read().json == {"name": "mailer", "position": 7}
