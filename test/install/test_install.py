"""`make install` and `make package`, used after the tree has moved and the build has gone."""

import pytest
from installed import (
    CONSUMER,
    attempt,
    compile_shared,
    compile_static,
    events,
    library_folder,
    needed,
    pkg_config,
    run,
)


@pytest.fixture(scope="module")
def programs(prefix, tmp_path_factory):
    """Shared, then static, by pkg-config and then by CMake."""
    folder = tmp_path_factory.mktemp("programs")
    run("cmake", "-GNinja", "-S", CONSUMER.parent, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)
    return [
        compile_shared(prefix, CONSUMER, folder / "pc-shared"),
        compile_static(prefix, CONSUMER, folder / "pc-static"),
        folder / "shared",
        folder / "static",
    ]


def test_exactly_these_files_are_installed(prefix):
    [version] = pkg_config(prefix, "--modversion", "tally")
    assert version in run(prefix / "bin/tally", "--version")
    lib = library_folder(prefix).name
    assert {str(path.relative_to(prefix)) for path in prefix.rglob("*") if path.is_file()} == {
        "bin/tally",
        "include/tally/sql.h",
        "include/tally/tally.h",
        f"{lib}/cmake/tally/tally-config-release.cmake",
        f"{lib}/cmake/tally/tally-config-version.cmake",
        f"{lib}/cmake/tally/tally-config.cmake",
        f"{lib}/libtally.a",
        f"{lib}/libtally.so",
        f"{lib}/libtally.so.0",
        f"{lib}/libtally.so.{version}",
        f"{lib}/pkgconfig/tally.pc",
        "share/bash-completion/completions/tally",
        "share/doc/tally/LICENSE",
        "share/fish/vendor_completions.d/tally.fish",
        "share/man/man1/tally.1",
        "share/zsh/site-functions/_tally",
    }


def test_the_man_page_and_completions_are_the_commands_own(prefix):
    tally, share = prefix / "bin/tally", prefix / "share"
    assert (share / "man/man1/tally.1").read_text() == run(tally, "manual")
    bash = share / "bash-completion/completions/tally"
    assert bash.read_text() == run(tally, "completion", "bash")


def test_programs_link_by_the_soname_or_not_at_all(programs):
    assert ["libtally.so.0" in needed(program) for program in programs] == [True, False] * 2


def test_every_way_of_linking_shares_a_store_with_the_command(prefix, programs, url):
    assert [int(run(program, url)) for program in programs] == [1, 2, 3, 4]
    assert run(prefix / "bin/tally", "counter", "next", "runs", "--store", url) == "5\n"
    assert [event["type"] for event in events(prefix, url)] == ["FromC"] * 4


@pytest.mark.parametrize("language", [["-xc", "-std=c11"], ["-xc++", "-std=c++11"]])
def test_each_header_stands_alone(prefix, language):
    for header in (prefix / "include/tally").iterdir():
        strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
        result = attempt("cc", *language, *strict, "-I", prefix / "include", header)
        assert (result.returncode, result.stderr) == (0, "")


def test_the_deb_names_its_dependencies_and_works(staged, tmp_path, url):
    [deb] = staged.glob("tally_*.deb")
    depends = run("dpkg-deb", "--field", deb, "Depends")
    assert all(name in depends for name in ["libsqlite3", "libcurl", "libpq"])
    run("dpkg-deb", "--extract", deb, tmp_path)
    usr = tmp_path / "usr"
    for path in ["man/man1/tally.1.gz", "zsh/vendor-completions/_tally", "doc/tally/copyright"]:
        assert (usr / "share" / path).is_file()
    assert run(compile_shared(usr, CONSUMER, tmp_path / "program"), url) == "1\n"
    assert len(events(usr, url)) == 1
