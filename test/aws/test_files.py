"""The shared files are read as botocore reads them."""

import configparser
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import botocore.exceptions
import botocore.session
import pytest
from aws_probe import Failure, Probe

Start = Callable[..., Probe]

PROFILES = ["default", "a", "my work"]
KEYS = ["region", "role_arn", "services", "sso_session", "dynamodb"]
HEADERS = [
    *("[default]", "[profile default]", "[DEFAULT]", "[a]", "[my work]", "[profile a] ; mine"),
    *("[profile\t'a' ]", '[profile "my work"]', r"[profile my\ work]", "[profile 'a]"),
    *("[services s]", '[services "s"]', "[sso-session s]", "[plugins]"),
]
VALUES = ["a=b:c", "https://x.test/start#/", "x;y", '"quoted"', "[a]", "é", "100%"]
FILLERS = ["", "   ", "# region = no", "    ; [a]", "    more", "\tx = y", "  [a]", "junk", "= x"]
REPEATS = (configparser.DuplicateOptionError, configparser.DuplicateSectionError)


def section(draw: random.Random, header: str) -> list[str]:
    indent = draw.choice(["", "", "", "  ", "\t", "\xa0"])
    lines = [draw.choice(["", "", "", " "]) + header]
    for key in draw.sample(KEYS, draw.choice([0, 3, 4, 5])):
        start = indent + draw.choice([key, key.upper()]) + draw.choice(["=", " = ", ": ", "\xa0="])
        if key == "dynamodb" or draw.random() < 0.1:
            lines += [start, f"{indent}  region = {draw.choice(VALUES)}", f"{indent}   other=x"]
        else:
            value = "s" if key in ("services", "sso_session") else draw.choice(VALUES)
            lines.append(start + value + draw.choice(["", " "]))
        lines += draw.choices(
            FILLERS, [9, 9, 9, 9, 4, 4, 2, 1, 1], k=draw.choice([0, 0, 0, 0, 1, 2])
        )
    return lines


def file(draw: random.Random) -> bytes:
    headers = draw.sample(HEADERS, draw.randrange(7))
    lines = [line for header in headers for line in section(draw, header)]
    lines.append("[last]")  # botocore checks [DEFAULT] only through a section that inherits it
    return draw.choice(["\n", "\r\n", "\r"]).join(lines).encode()


def text_at(tree: Any, *path: Any) -> str:
    for step in path:
        tree = tree.get(step) if isinstance(tree, dict) and isinstance(step, str) else None
    return tree if isinstance(tree, str) else ""


def botocores_values(session: Any, folder: Path) -> dict[tuple[str, str, str], str]:
    session._config = None
    session.set_config_variable("config_file", str(folder / "config"))
    session.set_config_variable("credentials_file", str(folder / "credentials"))
    tree = session.full_config
    values = {}
    for name in PROFILES:
        profile = tree["profiles"].get(name, {})
        # Nested keys where a text belongs mean nothing, to either reader.
        if not all(isinstance(profile.get(key, ""), str) for key in KEYS[:-1]):
            continue
        values |= {(name, "", key): text_at(profile, key) for key in KEYS[:-1]}
        values[name, "dynamodb", "region"] = text_at(
            tree, "services", profile.get("services"), "dynamodb", "region"
        )
        values[name, "sso-session", "region"] = text_at(
            tree, "sso_sessions", profile.get("sso_session"), "region"
        )
    return values


def test_generated_files_give_botocores_values(start: Start, tmp_path: Path) -> None:
    probe, folder = start(), tmp_path / ".aws"
    session = botocore.session.Session()
    found = set()
    for seed in range(400):
        draw = random.Random(seed)
        (folder / "config").write_bytes(file(draw))
        (folder / "credentials").write_bytes(file(draw) if seed % 2 else b"")
        try:
            expected = botocores_values(session, folder)
        except botocore.exceptions.ConfigParseError as refusal:
            if isinstance(refusal.kwargs["error"], REPEATS):
                continue
            with pytest.raises(Failure, match=r"invalid: .*:\d+: expected"):
                probe.ask("get")
            found.add("refusal")
            continue
        values = probe.ask("get", *(field for question in expected for field in question))
        assert dict(zip(expected, values, strict=True)) == expected, seed
        found |= {parent for (_, parent, _), value in expected.items() if value}
        found |= {"continuation" for value in values if "\n" in value}
    assert found == {"", "dynamodb", "sso-session", "continuation", "refusal"}


def test_a_continuation_line_in_another_profile_does_no_harm(start: Start) -> None:
    config = "[profile x]\ncredential_process = tool\n  --flag\n[default]\nregion = eu-west-1\n"
    assert start(config).open(region="").region == "eu-west-1"


@pytest.mark.parametrize(
    "config",
    [
        "[profile my work]\nregion = r",
        "[profile 'my work']\nregion = r  # Ireland",
        "[profile 'my work']\nregion = old\nregion = r",
        "[profile 'my work']\nregion = r\n[profile 'my work']\noutput = json",
    ],
)
def test_slips_that_can_mean_only_one_thing_are_accepted(start: Start, config: str) -> None:
    assert start(config).ask("get", "my work", "", "region") == ["r"]
