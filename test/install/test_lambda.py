"""The C handler, against a mock of Lambda's runtime API. test/dist runs it from its zip."""

import pytest
from installed import ROOT, compile_shared, events, run
from lambda_runtime import invoke


@pytest.fixture(scope="module")
def bootstrap(prefix, tmp_path_factory):
    program = tmp_path_factory.mktemp("lambda") / "bootstrap"
    return compile_shared(prefix, ROOT / "packaging/lambda/handler.c", program, "libcurl")


def test_each_invocation_is_stored_once_and_a_bad_one_is_reported(prefix, bootstrap, url):
    run(prefix / "bin/tally", "init", "--store", url)
    invocations = [("a", '{"n":1}'), ("a", '{"n":1}'), ("b", "not JSON"), ("c", '{"n":2}')]
    posts = invoke(bootstrap, url, invocations)
    first, second = events(prefix, url)
    assert (first["data"], second["data"]) == ({"n": 1}, {"n": 2})
    assert posts == [
        ("invocation/a/response", {"position": first["position"]}),
        ("invocation/a/response", {"position": first["position"]}),
        ("invocation/b/error", {"errorType": "invalid", "errorMessage": "see the log"}),
        ("invocation/c/response", {"position": second["position"]}),
    ]


def test_a_store_that_cannot_be_opened_is_an_init_error(bootstrap, capfd):
    [(path, body)] = invoke(bootstrap, "mysql://x", [])
    assert (path, body["errorType"]) == ("init/error", "invalid")
    assert "unknown kind of store" in capfd.readouterr().err
