"""The C handler, packaged as the docs say, against a mock of Lambda's runtime API."""

import http.server
import json
import os
import re
import subprocess
import threading
import time
from pathlib import Path

import pytest
from installed import ROOT, compile_shared, events, run

API = "/2018-06-01/runtime/"


class Runtime(http.server.BaseHTTPRequestHandler):
    """Hands out the server's invocations, and then an error, which ends the function."""

    def do_GET(self):
        if self.path != API + "invocation/next" or not self.server.invocations:
            self.server.maps = Path(f"/proc/{self.server.function.pid}/maps").read_text()
            return self.reply(500)
        request_id, payload = self.server.invocations.pop(0)
        headers = {
            "Lambda-Runtime-Aws-Request-Id": request_id,
            "Lambda-Runtime-Deadline-Ms": int((time.time() + 300) * 1000),
        }
        return self.reply(200, payload, headers)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts.append((self.path.removeprefix(API), body))
        self.reply(202, '{"status":"OK"}')

    def reply(self, status, text="", headers=()):
        self.send_response_only(status)
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.fixture(scope="module")
def task(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lambda")
    source = ROOT / "packaging/lambda"
    compile_shared(prefix, source / "handler.c", folder / "handler", "libcurl")
    run(source / "package", "handler", "function.zip", cwd=folder)
    run("unzip", "function.zip", "-d", "task", cwd=folder)
    return folder / "task"


def invoke(task, url, invocations):
    with http.server.HTTPServer(("127.0.0.1", 0), Runtime) as server:
        server.invocations, server.posts = invocations, []
        address = f"127.0.0.1:{server.server_port}"
        variables = {"AWS_LAMBDA_RUNTIME_API": address, "LAMBDA_TASK_ROOT": str(task)}
        server.function = subprocess.Popen(
            task / "bootstrap", env=os.environ | variables | {"TALLY_STORE": url}
        )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        server.function.wait()
        server.shutdown()
    return server


def test_each_invocation_is_stored_once_and_a_bad_one_is_reported(prefix, task, url):
    run(prefix / "bin/tally", "init", "--store", url)
    invocations = [("a", '{"n":1}'), ("a", '{"n":1}'), ("b", "not JSON"), ("c", '{"n":2}')]
    posts = invoke(task, url, invocations).posts
    first, second = events(prefix, url)
    assert (first["data"], second["data"]) == ({"n": 1}, {"n": 2})
    assert posts == [
        ("invocation/a/response", {"position": first["position"]}),
        ("invocation/a/response", {"position": first["position"]}),
        ("invocation/b/error", {"errorType": "invalid", "errorMessage": "see the log"}),
        ("invocation/c/response", {"position": second["position"]}),
    ]


def test_a_store_that_cannot_be_opened_is_an_init_error(task, capfd):
    [(path, body)] = invoke(task, "mysql://x", []).posts
    assert (path, body["errorType"]) == ("init/error", "invalid")
    assert "unknown kind of store" in capfd.readouterr().err


def test_the_function_loads_no_library_from_outside_its_zip(task):
    libraries = re.findall(r"/.*\.so.*", invoke(task, "memory:", []).maps)
    assert {Path(library).parent for library in libraries} == {task / "lib"}
