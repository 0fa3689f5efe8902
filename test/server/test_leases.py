"""The lease of a consumer that reads over HTTP."""

PATH = "/v1/checkpoints/view"


def test_one_client_at_a_time_moves_a_leased_checkpoint(server):
    server.append({"type": "A"}, {"type": "B"})
    first = server.ok("POST", f"{PATH}/acquire", {"owner": "ada", "lease_ms": 600_000})
    assert "leased to ada" in server.problem(409, "POST", f"{PATH}/acquire", {})["detail"]
    progress = {"token": first["token"], "position": 1}
    assert server.ok("POST", f"{PATH}/renew", progress) == {**first, "position": 1}
    listed = server.ok("GET", "/v1/checkpoints")["checkpoints"]
    assert listed == [{"name": "view", "position": 1, "lag": 1, "owner": "ada"}]

    server.ok("POST", f"{PATH}/release", {"token": first["token"]})
    second = server.ok("POST", f"{PATH}/acquire", {})
    assert (second["position"], second["token"] > first["token"]) == (1, True)
    server.problem(409, "POST", f"{PATH}/renew", {**progress, "position": 2})
    server.ok("PUT", PATH, {"position": 0})
    server.problem(409, "POST", f"{PATH}/renew", {"token": second["token"], "position": 2})
    assert server.ok("GET", PATH)["position"] == 0


def test_bad_terms_are_refused(server):
    for body in ({"owner": ""}, {"owner": 1}, {"lease_ms": 5}, {"token": 1}):
        server.problem(400, "POST", f"{PATH}/acquire", body)
    server.problem(400, "POST", f"{PATH}/renew", {"position": 0})
    server.problem(409, "POST", f"{PATH}/release", {"token": 0})
    server.problem(400, "POST", f"{PATH}/skip", {})
