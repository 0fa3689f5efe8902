import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tally

ROOT = Path(__file__).parents[2]
PACKAGE = Path(tally.__file__).parent


def failure_of(*arguments, **variables):
    result = subprocess.run(
        [sys.executable, *arguments], env=os.environ | variables, capture_output=True, text=True
    )
    assert result.returncode != 0
    return " ".join(result.stderr.split())


def test_the_package_is_an_installed_copy_with_types():
    assert ROOT not in PACKAGE.parents
    assert (PACKAGE / "py.typed").exists() and (PACKAGE / "_native.pyi").exists()
    assert importlib.metadata.version("tally-store") == tally.__version__


def test_the_package_brings_the_command():
    command = PACKAGE.parent / "bin/tally"
    assert tally.__version__ in subprocess.check_output([command, "--version"], text=True)


def test_a_build_without_a_library_says_what_to_install(tmp_path):
    pytest.importorskip("scikit_build_core")
    build = "-m", "pip", "wheel", "--no-build-isolation", "--no-index", "-w", tmp_path, ROOT
    message = failure_of(*build, PKG_CONFIG_LIBDIR=str(tmp_path), PKG_CONFIG_PATH="")
    assert "Tally needs the library libcrypto" in message
    assert re.search(r"apt-get install.*libssl-dev|brew install.*openssl", message, re.DOTALL)


@pytest.mark.skipif(sys.platform != "linux", reason="it edits an ELF file")
@pytest.mark.skipif(sys.platform != "linux", reason="it edits an ELF file")
def test_an_import_without_a_library_names_it(tmp_path):
    extension = shutil.copytree(PACKAGE, tmp_path / "tally") / "_native.abi3.so"
    extension.write_bytes(extension.read_bytes().replace(b"libxxhash.so", b"libabsent.so"))
    message = failure_of("-c", "import tally", PYTHONPATH=str(tmp_path))
    assert "did not load: libabsent.so" in message
    assert "Install the package" in message
