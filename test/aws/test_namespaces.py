"""The command in namespaces, through a relay that enforces the policy of docs/namespaces.md."""

import json
import os
import re
import subprocess
import uuid
from fnmatch import fnmatchcase
from pathlib import Path
from types import SimpleNamespace

import pytest
from test_command import relay

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "namespaces.md").read_text()
(STATEMENT,) = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])["Statement"]
(PATTERN,) = STATEMENT["Condition"]["ForAllValues:StringLike"]["dynamodb:LeadingKeys"]

IN_TRANSACTION = {"ConditionCheck": "ConditionCheckItem"} | {
    kind: f"{kind}Item" for kind in ("Get", "Put", "Update", "Delete")
}


def leading_keys(node):
    if isinstance(node, list):
        return [key for inner in node for key in leading_keys(inner)]
    if not isinstance(node, dict):
        return []
    if node.get("KeyConditionExpression", "").startswith("PK = :p"):
        return [node["ExpressionAttributeValues"][":p"]["S"]]
    return [node["PK"]["S"]] if "PK" in node else leading_keys(list(node.values()))


class Role:
    def __init__(self):
        self.used = set()
        self.denied = []

    def __call__(self, request):
        operation, body = request.headers["X-Amz-Target"].split(".")[1], json.loads(request.body)
        parts = [IN_TRANSACTION[kind] for part in body.get("TransactItems", []) for kind in part]
        actions = {f"dynamodb:{action}" for action in parts or [operation]}
        keys = leading_keys(body)
        self.used |= actions
        if actions <= set(STATEMENT["Action"]) and all(fnmatchcase(key, PATTERN) for key in keys):
            return relay(request) if keys else (400, '{"__type":"#TheRelayFoundNoKey"}')
        self.denied.append((operation, keys))
        return 400, '{"__type":"#AccessDeniedException"}'


def tally(url, *arguments, given="", succeeds=True):
    command = [f"{os.environ['TALLY_BUILD']}/tally", *arguments, "--store", url]
    result = subprocess.run(command, capture_output=True, text=True, input=given, check=False)
    assert (result.returncode == 0) == succeeds, result.stderr
    return result.stdout if succeeds else result.stderr


def url_of(table, name, endpoint=None):
    url = f"dynamodb://{table}?endpoint={endpoint or os.environ['TALLY_TEST_DYNAMODB']}"
    return f"{url}&namespace={name}" if name else url


def new_table(*names):
    table = f"t{uuid.uuid4().hex}"
    for name in names:
        tally(url_of(table, name), "init")
    return table


def test_the_policy_allows_every_command_and_has_no_action_to_spare(serve):
    role = Role()
    endpoint = serve(role).url
    table = new_table("acme", "acme2", "")
    acme, others = url_of(table, "acme", endpoint), [url_of(table, "acme2"), url_of(table, "")]
    for url in [acme, *others]:
        tally(url, "append", "--type", "Joined", "--tag", "user=ada", "--data", '{"a":"secret"}')
    before = [tally(url, "read") for url in others]

    lines = [json.dumps({"type": "Large", "tags": [f"n={n}"]}) for n in range(101)]
    tally(acme, "append", given="\n".join(lines))
    tally(acme, "counter", "next", "invoice", "--key", "k")
    assert "secret" in tally(acme, "read", "--tag", "user=ada")
    erased = tally(acme, "erase", "--tag", "user=ada", "--untag", "user=ada", "--yes")
    assert json.loads(erased) == {"matched": 1, "erased": 1}
    assert json.loads(tally(acme, "stats"))["events"] == 103
    assert tally(acme, "read", "--tag", "n=7").count("\n") == 1
    tally(acme, "recover")
    assert json.loads(tally(acme, "check"))["events"] == 103
    export = tally(acme, "export")
    tally(acme, "counter", "delete", "invoice")

    copy = url_of(new_table("acme", "acme2"), "acme", endpoint)
    tally(copy, "import", given=export[: export.rindex("\n", 0, -1) + 1], succeeds=False)
    tally(copy, "import", given=export)
    assert tally(copy, "read") == tally(acme, "read")
    assert json.loads(tally(copy, "check"))["events"] == 103

    assert role.denied == []
    assert role.used == set(STATEMENT["Action"])
    assert [tally(url, "read") for url in others] == before


@pytest.mark.parametrize("name", ["acme2", "acme.eu", "acm", ""])
def test_the_policy_denies_other_stores(serve, name):
    url = url_of(new_table(name), name, serve(Role()).url)
    assert "AccessDenied" in tally(url, "read", succeeds=False)


def test_check_jumps_the_gaps_of_an_import():
    url = url_of(new_table("acme"), "acme")
    events = [
        {"position": position, "time": "2026-01-01T00:00:00Z", "type": "A"}
        for position in (1, 10**9, 10**12)
    ]
    tally(url, "import", "--events", "-", given="".join(json.dumps(e) + "\n" for e in events))
    assert json.loads(tally(url, "check"))["events"] == 3


def test_check_covers_large_events_whose_bytes_are_in_parts():
    url = url_of(new_table("acme"), "acme")
    event = {"position": 1, "time": "2026-01-01T00:00:00Z", "type": "A", "data": "x" * 20_000}
    tally(url, "import", "--events", "-", given=json.dumps(event) + "\n")
    assert json.loads(tally(url, "check"))["events"] == 1


def call_service(operation, **body):
    headers = {
        "X-Amz-Target": f"DynamoDB_20120810.{operation}",
        "Content-Type": "application/x-amz-json-1.0",
        "Authorization": "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/dynamodb/",
    }
    status, answer = relay(SimpleNamespace(headers=headers, body=json.dumps(body)))
    assert status == 200, answer
    return json.loads(answer)


def test_check_finds_a_lost_chunk_that_only_its_fence_tells_of():
    table = new_table("acme")
    url = url_of(table, "acme")
    event = {"position": 254, "time": "2026-01-01T00:00:00Z", "type": "A"}
    tally(url, "import", "--events", "-", given=json.dumps(event) + "\n")
    tally(url, "append", given='{"type":"A"}\n{"type":"Once"}\n')
    items = call_service("Scan", TableName=table)["Items"]
    (chunk,) = [item for item in items if re.fullmatch(r"acme/E\d+#1", item["PK"]["S"])]
    call_service("DeleteItem", TableName=table, Key={"PK": chunk["PK"], "SK": chunk["SK"]})
    assert "disagree" in tally(url, "check", succeeds=False)


def test_init_waits_for_another_that_has_written_only_the_mark_so_far(serve):
    url = url_of(new_table("other"), "acme")
    cancellation = {
        "__type": "#TransactionCanceledException",
        "CancellationReasons": [
            {"Code": "ConditionalCheckFailed"},
            {"Code": "TransactionConflict"},
        ],
    }
    attempts = []

    def service(request):
        if request.headers["X-Amz-Target"].endswith("TransactWriteItems"):
            attempts.append(request)
            if len(attempts) == 1:
                return 400, json.dumps(cancellation)
            tally(url, "init")
        return relay(request)

    tally(url.replace(os.environ["TALLY_TEST_DYNAMODB"], serve(service).url), "init")
    assert len(attempts) == 2
