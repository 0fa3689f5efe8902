"""The CPU time of a new process that makes one call to DynamoDB. Prints a sample for each run.

Tally, from its Lambda layers, is imported, opens a store and appends. The AWS SDK is imported and
gets one item. Both speak TLS to the emulator, and trust the usual authorities and one of ours.

    scripts/with-ministack python bench/run/startup.py BUILD ROUNDS
"""

import json
import os
import platform
import resource
import select
import socket
import socketserver
import ssl
import subprocess
import sys
import tempfile
import threading
import zipfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / "bindings/node/node_modules"
EMULATOR = os.environ["TALLY_TEST_DYNAMODB"]
SYSTEM_AUTHORITIES = Path("/etc/ssl/certs/ca-certificates.crt")

PYTHON_TALLY = """import os, tally
assert tally.open(os.environ["TALLY_STORE"]).append(tally.Event("Started", ["runtime=python"])).last
"""
PYTHON_SDK = """import botocore.session
client = botocore.session.get_session().create_client("dynamodb", "us-east-1")
assert client.get_item(TableName="plain", Key={"id": {"S": "1"}})["Item"]
"""


def relay(one: socket.socket, other: socket.socket) -> None:
    """Until either hangs up. A read takes a whole TLS record, so none waits unseen by select."""
    with suppress(OSError):
        while True:
            source = select.select([one, other], [], [])[0][0]
            if not (data := source.recv(65536)):
                return
            (other if source is one else one).sendall(data)


def start_tls_front(folder: Path) -> str:
    """Gives the emulator an https:// endpoint, whose certificate is left in cert.pem."""
    options = "-newkey rsa:2048 -nodes -subj /CN=bench -addext subjectAltName=IP:127.0.0.1"
    command = f"openssl req -x509 {options} -keyout key.pem -out cert.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with (
                tls.wrap_socket(self.request, server_side=True) as client,
                socket.create_connection(("127.0.0.1", urlsplit(EMULATOR).port or 0)) as emulator,
            ):
                relay(client, emulator)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"https://127.0.0.1:{server.server_address[1]}"


def create_plain_table() -> None:
    key = {"AttributeName": "id"}
    table = {
        "KeySchema": [key | {"KeyType": "HASH"}],
        "AttributeDefinitions": [key | {"AttributeType": "S"}],
        "BillingMode": "PAY_PER_REQUEST",
    }
    for operation, fields in ("CreateTable", table), ("PutItem", {"Item": {"id": {"S": "1"}}}):
        body = json.dumps({"TableName": "plain", **fields}).encode()
        urlopen(Request(EMULATOR, body, {"X-Amz-Target": f"DynamoDB_20120810.{operation}"})).close()


def install(build: Path, folder: Path) -> None:
    architecture = platform.machine().replace("aarch64", "arm64")
    for layer in build.glob(f"dist/*-layer-*-{architecture}.zip"):
        zipfile.ZipFile(layer).extractall(folder)
    node = folder / "nodejs"
    (node / "node_modules/@aws-sdk").symlink_to(TOOLS / "@aws-sdk")
    for program in ROOT.glob("bench/startup/*.mjs"):
        (node / program.name).write_bytes(program.read_bytes())
    bundle = ["sdk.mjs", "--bundle", "--minify", "--platform=node", "--main-fields=module,main"]
    esbuild = [str(TOOLS / ".bin/esbuild"), "--log-level=error", "--outfile=sdk-bundled.cjs"]
    subprocess.run([*esbuild, *bundle], cwd=node, check=True)


def cpu_us(command: list[str], folder: Path, environment: dict[str, str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, env=environment, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1e6


def measure(build: Path, rounds: int, folder: Path) -> None:
    install(build, folder)
    create_plain_table()
    endpoint = start_tls_front(folder)
    authorities = folder / "authorities.pem"
    authorities.write_text(SYSTEM_AUTHORITIES.read_text() + (folder / "cert.pem").read_text())
    environment = {k: v for k, v in os.environ.items() if k == "PATH" or k.startswith("AWS_")} | {
        "AWS_CA_BUNDLE": str(authorities),
        "AWS_ENDPOINT_URL": endpoint,
        "NODE_NO_WARNINGS": "1",
        "PYTHONPATH": str(folder / "python"),
        "TALLY_STORE": f"dynamodb://startup?endpoint={endpoint}",
    }
    subprocess.run([build / "tally", "init"], env=environment, check=True)

    node = ["env", f"NODE_EXTRA_CA_CERTS={folder}/cert.pem", "node"]
    python = [sys.executable, "-B", "-c"]  # a layer is read-only, so Tally has no cached bytecode
    programs = {
        ("Node", "Tally"): ["node", "nodejs/tally.mjs"],
        ("Node", "AWS SDK"): [*node, "nodejs/sdk.mjs"],
        ("Node", "AWS SDK, bundled"): [*node, "nodejs/sdk-bundled.cjs"],
        ("Node", "an empty program"): ["node", "--eval", ""],
        ("Python", "Tally"): [*python, PYTHON_TALLY],
        ("Python", "AWS SDK"): [*python, PYTHON_SDK],
        ("Python", "an empty program"): [*python, ""],
    }
    for _ in range(rounds):
        for (runtime, name), command in programs.items():
            spent = cpu_us(command, folder, environment)
            print(json.dumps({"in": runtime, "name": name, "rate": 1e6 / spent, "p50_us": spent}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        measure(Path(sys.argv[1]).resolve(), int(sys.argv[2]), Path(temporary))
