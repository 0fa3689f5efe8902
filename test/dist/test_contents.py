"""What the files hold, need and export."""

import hashlib
import json
import re
import zipfile
import zlib
from pathlib import Path

import pytest
from archives import read_tarball
from binaries import ROOT, VERSION, library_name
from machines import BUILT, DIST, LINUX, TARBALL, archive_of, layer_of, run, wheel_of
from pins import LIBRARY, SERVER

GLIBC = r"lib(c|m|dl|pthread|resolv|rt|util)\.so\.\d|ld-linux-[\w-]+\.so\.\d"
API = set((ROOT / "test/install/symbols.txt").read_text().split())
EXPORTS = {
    "addon": {"napi_register_module_v1", "node_api_module_get_api_version_v1"},
    "extension": {"PyInit__native"},
    "library": API,
}
HOST_PREFIXES = {"addon": ("napi_", "node_api_"), "extension": ("Py", "_Py")}


def each(targets):
    return pytest.mark.parametrize("target", targets, ids=lambda target: target.name)


def files_of(path):
    if path.suffix in (".zip", ".whl"):
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    return {name: file.content for name, file in read_tarball(path).items()}


def one(files, ending):
    (content,) = (content for name, content in files.items() if name.endswith(ending))
    return content


@pytest.fixture(scope="module")
def npm():
    return files_of(TARBALL)


@pytest.fixture
def binaries(target, npm, tmp_path):
    archive = files_of(archive_of(target))
    contents = {
        "addon": one(npm, f"/tally-{target.node}.node"),
        "extension": one(files_of(wheel_of(target)), ".abi3.so"),
        "library": one(archive, library_name(target)),
        "command": one(archive, "/bin/tally"),
    }
    for kind, content in contents.items():
        (tmp_path / kind).write_bytes(content)
    return {kind: tmp_path / kind for kind in contents}


def symbols(path, *options):
    return set(run("llvm-nm", "--format=just-symbols", *options, path).split())


@each(LINUX)
def test_linux_binaries_need_only_glibc_2_28(binaries):
    for kind, path in binaries.items():
        dynamic = run("llvm-readelf", "--dynamic", "--program-headers", path)
        needed = re.findall(r"NEEDED.*\[(.*)\]", dynamic)
        assert needed and all(re.fullmatch(GLIBC, name) for name in needed), needed
        assert "PATH)" not in dynamic and "GNU_RELRO" in dynamic
        assert re.search(r"GNU_STACK.* RW ", dynamic)
        for symbol in symbols(path, "--dynamic", "--undefined-only", "--no-weak"):
            if not symbol.startswith(HOST_PREFIXES.get(kind, ())):
                version = re.fullmatch(r".*@GLIBC_2\.(\d+)(\.\d+)?", symbol)
                assert version and int(version[1]) <= 28, f"the {kind} needs {symbol}"


@each(LINUX)
def test_linux_libraries_export_only_their_own_symbols(binaries):
    for kind, expected in EXPORTS.items():
        assert symbols(binaries[kind], "--dynamic", "--defined-only") == expected


@each([target for target in BUILT if not target.is_linux])
def test_macos_binaries_need_only_the_system_and_their_host(target, binaries):
    for kind, path in binaries.items():
        headers = run("llvm-objdump", "--macho", "--private-headers", path)
        needed = re.findall(r"LC_LOAD_DYLIB\s+cmdsize \d+\s+name (\S+)", headers)
        assert needed == ["/usr/lib/libSystem.B.dylib"]
        assert "minos 13.0" in headers
        assert "LC_CODE_SIGNATURE" in headers or target.architecture != "arm64"
        bindings = run("llvm-objdump", "--macho", "--bind", "--lazy-bind", path)
        sought = re.findall(r"flat-namespace +_(\w+)", bindings)
        assert bool(sought) == (kind in HOST_PREFIXES)
        assert [name for name in sought if not name.startswith(HOST_PREFIXES.get(kind, ()))] == []
        exports = run("llvm-objdump", "--macho", "--exports-trie", path)
        exported = set(re.findall(r"^0x\w+ +_(\w+)", exports, re.MULTILINE))
        assert exported >= EXPORTS.get(kind, set())


@each(BUILT)
def test_binaries_keep_their_assertions_and_name_no_folder_of_the_builder(binaries):
    for path in binaries.values():
        content = path.read_bytes()
        assert re.search(rb"__assert_(fail|rtn)", content)
        assert not any(
            f"{folder}/".encode() in content for folder in (ROOT, Path.home() / ".cache")
        )


@each(BUILT)
def test_addons_are_small_and_hold_nothing_under_the_lgpl(binaries):
    assert b"gnutls" in binaries["command"].read_bytes()
    for kind in EXPORTS:
        content = binaries[kind].read_bytes()
        assert len(zlib.compress(content)) <= 6_000_000
        assert b"gnutls" not in content and b"microhttpd" not in content


@each(BUILT)
def test_every_package_has_the_same_binaries(target, binaries, npm):
    command = binaries["command"].read_bytes()
    assert one(npm, f"/tally-{target.node}") == command
    assert one(files_of(wheel_of(target)), "/scripts/tally") == command
    if target.is_linux:
        assert one(files_of(layer_of(target, "node")), ".node") == binaries["addon"].read_bytes()
        assert (
            one(files_of(layer_of(target, "python")), ".so") == binaries["extension"].read_bytes()
        )


@each(BUILT)
def test_every_package_has_the_licences_of_what_it_holds(target):
    held = dict.fromkeys([TARBALL, archive_of(target), wheel_of(target)], LIBRARY + SERVER)
    if target.is_linux:
        held |= {layer_of(target, runtime): LIBRARY for runtime in ("node", "python")}
    for path, packages in held.items():
        files = files_of(path)
        assert b"Apache License" in one(files, "/LICENSE")
        for package in packages:
            assert package.version.encode() in one(files, "/licenses/README.txt")
            text = one(files, f"/licenses/{package.name}.txt").decode()
            assert "copyright" in text.lower()
            for cited in re.findall(r"common-licenses/([\w.-]*\w)", text):
                assert one(files, f"/licenses/common/{cited}")


def test_the_source_of_the_libraries_under_the_lgpl_is_there_with_tallys():
    files = files_of(DIST / f"tally-{VERSION}-sources.tar.gz")
    assert one(files, "/src/cli/main.c")
    digests = {hashlib.sha256(content).hexdigest(): content for content in files.values()}
    for package in SERVER:
        listed = re.findall(r"^ (\w{64}) ", digests[package.sha256].decode(), re.MULTILINE)
        assert listed and digests.keys() >= set(listed)


def test_the_npm_tarball_runs_and_fetches_nothing_when_it_is_installed(npm):
    assert not {"scripts", "dependencies"} & json.loads(npm["package/package.json"]).keys()
    assert not [name for name in npm if name.endswith((".c", ".h", ".gyp"))]


def test_the_checksums_hold():
    run("sha256sum", "--check", f"tally-{VERSION}-sha256.txt", cwd=DIST)
