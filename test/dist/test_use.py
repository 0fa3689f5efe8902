"""Each package, layer and recipe of docs/install.md, on each architecture."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from binaries import ROOT, VERSION
from lambda_runtime import invoke
from machines import layer_of, run
from programs import NODE, PYTHON

MANUAL = (ROOT / "docs/install.md").read_text()


def test_the_packages_share_a_store_on_every_engine(machine, app, site, prefix, url):
    assert (
        machine.run(machine.node, "--input-type=module", "-e", NODE, url, cwd=app) == "Packaged\n"
    )
    assert machine.run(machine.python, "-c", PYTHON, url, cwd=site) == "Packaged\n" * 2
    lines = machine.run(prefix / "bin/tally", "read", "--store", url).splitlines()
    assert [json.loads(line)["type"] for line in lines] == ["Packaged"] * 2


def test_both_packages_bring_the_command(machine, app, site):
    prebuilt = app / f"node_modules/tally-store/bindings/node/tally-{machine.target.node}"
    for program in prebuilt, site / "bin/tally":
        assert machine.run(program, "--version") == f"tally {VERSION}\n"
    assert run("npx", "--offline", "--", "tally", "--version", cwd=app) == f"tally {VERSION}\n"


def test_the_layers_serve_a_function(machine, tmp_path):
    for runtime in "node", "python":
        run("unzip", layer_of(machine.target, runtime), "-d", tmp_path)
    node = machine.node, "--input-type=module", "-e", NODE
    assert machine.run(*node, "memory:", cwd=tmp_path / "nodejs") == "Packaged\n"
    env = os.environ | {"PYTHONPATH": str(tmp_path / "python")}
    assert machine.run(machine.python, "-c", PYTHON, "memory:", env=env) == "Packaged\n"


@pytest.mark.parametrize("format", ["esm", "cjs"])
def test_the_manuals_bundle_runs_on_lambdas_platform(machine, app, tmp_path, format):
    """It is always built on x86-64."""
    (recipe,) = re.findall(r"```sh\n(npx esbuild [^`]*)```", MANUAL)
    recipe = recipe.replace("npx ", f"{ROOT}/bindings/node/node_modules/.bin/")
    recipe = recipe.replace("linux-arm64", machine.target.node).replace("=esm", f"={format}")
    name = "index.mjs" if format == "esm" else "index.cjs"
    (app / "handler.ts").write_text(NODE)
    run("sh", "-ec", recipe.replace("index.mjs", name), cwd=app)
    task = shutil.move(app / "dist", tmp_path / "task")
    assert machine.run(machine.node, task / name, "memory:") == "Packaged\n"

    (task / f"tally-{machine.target.node}.node").unlink()
    message = machine.run(machine.node, task / name, "memory:", status=1)
    assert f"this bundle lacks its addon, tally-{machine.target.node}.node" in message


def test_a_layer_of_the_wrong_architecture_is_named(machine, tmp_path):
    run("unzip", layer_of(machine.target, "node"), "-d", tmp_path)
    (addon,) = tmp_path.rglob("*.node")
    addon.rename(addon.with_name("tally-linux-other.node"))
    node = machine.node, "--input-type=module", "-e", NODE
    message = machine.run(*node, status=1, cwd=tmp_path / "nodejs")
    assert f"no addon for {machine.target.node}. On Lambda, use the layer of" in message


def test_the_function_in_c_runs_from_its_zip(machine, url, tmp_path, compiler):
    source = ROOT / "packaging/lambda/handler.c"
    script = ROOT / "packaging/dist/function.py"
    run(sys.executable, script, machine.target.architecture, "function.zip", source, cwd=tmp_path)
    run("unzip", "function.zip", cwd=tmp_path)
    assert re.findall(r"PATH.*\[(.*)\]", run("llvm-readelf", "-d", tmp_path / "bootstrap")) == [
        "$ORIGIN/lib"
    ]
    posts = invoke([*machine.emulator, tmp_path / "bootstrap"], url, [("a", "{}")])
    assert posts == [("invocation/a/response", {"position": 1})]


def test_the_command_serves_https(machine, prefix, certificate):
    serve = "serve", "--store=memory:", "--listen=127.0.0.1:0"
    tls = "--tls-cert", certificate / "cert.pem", "--tls-key", certificate / "key.pem"
    words = [*machine.emulator, prefix / "bin/tally", *serve, *tls]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            curl = "curl", "-sS", "--noproxy", "*", "--cacert", certificate / "cert.pem"
            for version in "1.2", "1.3":
                assert json.loads(run(*curl, "--tls-max", version, f"{url}/v1/head")) == {"head": 0}
        finally:
            server.terminate()
