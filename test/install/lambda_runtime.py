"""A mock of Lambda's runtime API."""

import http.server
import json
import os
import subprocess
import threading
import time

API = "/2018-06-01/runtime/"


class Runtime(http.server.BaseHTTPRequestHandler):
    """Hands out the server's invocations, and then an error, which ends the function."""

    def do_GET(self):
        if self.path != API + "invocation/next" or not self.server.invocations:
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


def invoke(bootstrap, url, invocations):
    """Runs that command on the store at `url`, and gives the path and body of each of its posts."""
    with http.server.HTTPServer(("127.0.0.1", 0), Runtime) as server:
        server.invocations, server.posts = invocations, []
        address = f"127.0.0.1:{server.server_port}"
        variables = {"AWS_LAMBDA_RUNTIME_API": address, "TALLY_STORE": str(url)}
        function = subprocess.Popen(bootstrap, env=os.environ | variables)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        function.wait()
        server.shutdown()
    return server.posts
