"""POST /v1/erase. The conformance cases have what it erases, and test_tokens.py who may."""

ERASER = {"Authorization": "Bearer eraser-0123456789"}
ADA = {"query": {"items": [{"tags": ["ada"]}]}, "yes": True}


def test_a_server_without_tokens_erases_nothing(server):
    server.append({"type": "A", "tags": ["ada"], "data": 1})
    assert "erase" in server.problem(403, "POST", "/v1/erase", ADA)["detail"]
    assert server.ok("GET", "/v1/read")["events"][0]["data"] == 1


def test_what_could_erase_more_than_was_meant_is_refused(serve, tally):
    tally.append({"type": "A", "tags": ["ada"], "data": 1})
    (tally.folder / "tokens").write_text("eraser erase eraser-0123456789\n")
    server = serve(tally, "--tokens", "tokens")
    for more, cause in [
        ({"fields": []}, "is empty"),
        ({"untag": []}, "is empty"),
        ({"field": ["/data/a"]}, '"field"'),
        ({"fields": ["/data/a"] * 65}, "at most 64"),
        ({"yes": "no"}, "true or false"),
        ({"query": None}, "query"),
    ]:
        assert cause in server.problem(400, "POST", "/v1/erase", ADA | more, ERASER)["detail"]
    assert server.ok("POST", "/v1/erase", ADA, ERASER) == {"matched": 1, "erased": 1}
