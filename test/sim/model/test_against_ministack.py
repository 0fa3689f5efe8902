"""The model and MiniStack get the same requests, and must give the same answers."""

import base64
import http.client
import json
import os
import random
import subprocess
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pytest

PIPE = Path(os.environ["TALLY_BUILD"]) / "test" / "sim" / "sim_model_pipe"
NAMES = {"#n": "number", "#m": "map", "#k": "member", "#j": "other", "#s": "text"}


def text(value):
    return {"S": value}


def number(value):
    return {"N": str(value)}


def binary(value):
    return {"B": base64.b64encode(value).decode()}


def key(sort, partition="p"):
    return {"PK": text(partition), "SK": text(sort)}


def expressions(values=None, **fields):
    """The fields, with just those placeholders that they use."""
    used = " ".join(fields.values())
    names = {name: meaning for name, meaning in NAMES.items() if name in used}
    values = {name: value for name, value in (values or {}).items() if name in used}
    placeholders = {"ExpressionAttributeNames": names, "ExpressionAttributeValues": values}
    return fields | {field: map_ for field, map_ in placeholders.items() if map_}


def essence(value, name=""):
    """What a caller may rely on: no wording, no order within a batch, and nothing empty."""
    if name == "__type":
        return value.rpartition("#")[2]
    if isinstance(value, dict):
        members = {each: essence(part, each) for each, part in value.items()}
        ignored = ("message", "Message", "ItemCollectionMetrics")
        return {
            each: part
            for each, part in members.items()
            if each not in ignored and (part not in ({}, []) or each in ("M", "L"))
        }
    if isinstance(value, list):
        parts = [essence(part) for part in value]
        unordered = name.startswith("table-")
        return (
            sorted(parts, key=lambda part: json.dumps(part, sort_keys=True)) if unordered else parts
        )
    return value


class Pair:
    def __init__(self, model, emulator):
        self.model = model
        self.emulator = emulator
        self.table = f"table-{uuid.uuid4()}"

    def ask_model(self, operation, body):
        print(operation, json.dumps(body), file=self.model.stdin, flush=True)
        status, reply = self.model.stdout.readline().split(" ", 1)
        return int(status), essence(json.loads(reply))

    def ask_emulator(self, operation, body):
        headers = {
            "Content-Type": "application/x-amz-json-1.0",
            "X-Amz-Target": f"DynamoDB_20120810.{operation}",
        }
        self.emulator.request("POST", "/", json.dumps(body).encode(), headers)
        reply = self.emulator.getresponse()
        return reply.status, essence(json.load(reply))

    def send(self, operation, **body):
        if not operation.startswith(("Batch", "Transact")):
            body = {"TableName": self.table} | body
        modelled = self.ask_model(operation, body)
        assert modelled == self.ask_emulator(operation, body), (operation, body)
        return modelled[1]

    def transact(self, operation, actions, **fields):
        items = [{kind: {"TableName": self.table} | action} for kind, action in actions]
        return self.send(operation, TransactItems=items, **fields)


@pytest.fixture
def pair():
    emulator = http.client.HTTPConnection(urlsplit(os.environ["TALLY_TEST_DYNAMODB"]).netloc)
    with subprocess.Popen(PIPE, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as model:
        pair = Pair(model, emulator)
        table = {
            "TableName": pair.table,
            "BillingMode": "PAY_PER_REQUEST",
            "KeySchema": [
                {"AttributeName": "PK", "KeyType": "HASH"},
                {"AttributeName": "SK", "KeyType": "RANGE"},
            ],
            "AttributeDefinitions": [
                {"AttributeName": name, "AttributeType": "S"} for name in ("PK", "SK")
            ],
        }
        assert pair.ask_model("CreateTable", table)[0] == 200
        assert pair.ask_emulator("CreateTable", table)[0] == 200
        yield pair
    emulator.close()
    assert model.returncode == 0


CONDITIONS = [
    "attribute_exists(PK)",
    "attribute_not_exists(PK)",
    "attribute_exists(#m.#k)",
    "attribute_not_exists(#m.#j)",
    "#n = :n",
    "#n <> :n",
    "#n < :n",
    "#n >= :n",
    "#m.#k <= :n",
    "#m.#k > #n",
    "#s = :n",
    "#s < :s",
    "#n BETWEEN :low AND :high",
    "size(#m) < :high",
    "size(#s) = :high",
    "begins_with(#s, :s)",
]

UPDATES = [
    "SET #n = :n",
    "SET #n = #n + :n",
    "SET #n = if_not_exists(#n, :low) - :n, #s = :s",
    "SET #n = #n + :high, #m.#k = #n",
    "SET #m.#j = :n REMOVE #m.#k",
    "REMOVE #n, #s",
    "ADD #n :n",
]


class Requests:
    """Random requests about a few items, so that they often meet."""

    def __init__(self, pair, seed):
        self.pair = pair
        self.random = random.Random(seed)
        self.choice = self.random.choice

    def keys(self, most):
        every = [key(sort, partition) for partition in "pq" for sort in ("a", "ab", "b", "é")]
        return self.random.sample(every, self.random.randint(1, most))

    def item(self, of_key):
        return of_key | {
            "number": number(self.choice([0, 1, 2, 2**63])),
            "text": text(self.choice(["", "a", "ab", 'q"\\\n'])),
            "map": {"M": self.choice([{}, {"member": number(1)}])},
            "bytes": binary(self.random.randbytes(self.choice([0, 1, 5]))),
            "list": {"L": [{"BOOL": True}, {"NULL": True}]},
        }

    def condition(self):
        form = self.choice(["{}", "{}", "NOT {}", "{} OR {} AND {}", "({} OR {}) AND NOT {}"])
        return form.format(*self.random.choices(CONDITIONS, k=3))

    def write(self, kind, of_key):
        fields = {"UpdateExpression": self.choice(UPDATES)} if kind == "Update" else {}
        if kind == "ConditionCheck" or self.choice([True, False]):
            fields["ConditionExpression"] = self.condition()
            fields["ReturnValuesOnConditionCheckFailure"] = self.choice(["NONE", "ALL_OLD"])
        values = {":n": number(self.choice([-1, 1, 2])), ":s": text(self.choice(["a", "b"]))}
        target = {"Item": self.item(of_key)} if kind == "Put" else {"Key": of_key}
        return target | expressions(values | {":low": number(0), ":high": number(2)}, **fields)

    def single_write(self):
        kind = self.choice(["Put", "Put", "Update", "Update", "Update", "Delete"])
        returned = self.choice(["NONE", "ALL_OLD"] + ["ALL_NEW"] * 2 * (kind == "Update"))
        self.pair.send(f"{kind}Item", ReturnValues=returned, **self.write(kind, self.keys(1)[0]))

    def batch_write(self):
        writes = [
            self.choice(
                [{"PutRequest": {"Item": self.item(k)}}] * 5 + [{"DeleteRequest": {"Key": k}}]
            )
            for k in self.keys(6)
        ]
        self.pair.send("BatchWriteItem", RequestItems={self.pair.table: writes})

    def transact_write(self):
        kinds = self.random.choices(["Put", "Delete", "ConditionCheck"], [4, 1, 1], k=3)
        actions = [
            (kind, self.write(kind, k)) for kind, k in zip(kinds, self.keys(3), strict=False)
        ]
        self.pair.transact("TransactWriteItems", actions)

    def get(self):
        self.pair.send("GetItem", Key=self.keys(1)[0], ConsistentRead=True)

    def batch_get(self):
        wanted = {"Keys": self.keys(5), "ConsistentRead": True}
        self.pair.send("BatchGetItem", RequestItems={self.pair.table: wanted})

    def transact_get(self):
        self.pair.transact("TransactGetItems", [("Get", {"Key": k}) for k in self.keys(4)])

    def query(self):
        tests = ["SK BETWEEN :x AND :y", "begins_with(SK, :x)"]
        tests += [f"SK {relation} :y" for relation in ("=", "<", "<=", ">", ">=")]
        values = {":p": text("p"), ":x": text("a"), ":y": text(self.choice(["a", "aa", "b"]))}
        condition = self.choice(["PK = :p"] + [f"PK = :p AND {test}" for test in tests])
        body = expressions(values, KeyConditionExpression=condition)
        body |= {"Limit": self.choice([1, 2, 9]), "ScanIndexForward": self.choice([True, False])}
        while start := self.pair.send("Query", ConsistentRead=True, **body).get("LastEvaluatedKey"):
            body["ExclusiveStartKey"] = start

    def send_one(self):
        writes = [self.single_write] * 5 + [self.batch_write, self.transact_write]
        self.choice([*writes, self.get, self.batch_get, self.transact_get, self.query])()


@pytest.mark.parametrize("seed", range(3))
def test_random_requests_get_the_same_answers(pair, seed):
    requests = Requests(pair, seed)
    for _ in range(300):
        requests.send_one()
    pair.send("Scan", ConsistentRead=True)


def put(**attributes):
    return "PutItem", {"Item": key("a") | attributes}


def update(expression, **fields):
    fields = expressions({":n": number(1)}, UpdateExpression=expression) | fields
    return "UpdateItem", {"Key": key("a")} | fields


def delete_if(condition):
    values = {":low": number(1), ":high": number(2)}
    return "DeleteItem", {"Key": key("a")} | expressions(values, ConditionExpression=condition)


def query(condition, **fields):
    values = {":p": text("p"), ":x": text("a"), ":y": text("b")}
    fields |= expressions(values, KeyConditionExpression=condition)
    return "Query", {"ConsistentRead": True} | fields


MISTAKES = {
    "an item too big": put(bytes=binary(bytes(400 * 1024))),
    "an empty key": put(SK=text("")),
    "a partition key too long": put(PK=text("p" * 2049)),
    "a sort key too long": put(SK=text("s" * 1025)),
    "a key of another type": put(SK=number(1)),
    "a number too long": put(n=number("1" * 39)),
    "an unused name": update("SET #n = :n", ExpressionAttributeNames=NAMES),
    "an unused value": update("REMOVE #n", ExpressionAttributeValues={":n": number(1)}),
    "an undefined value": update("SET #n = :missing"),
    "a reserved word": update("SET value = :n"),
    "a changed key": update("SET SK = :n"),
    "a missing parent map": update("SET #m.#k = :n"),
    "a missing operand": update("SET #n = #n + :n"),
    "overlapping paths": update("SET #m.#k = :n REMOVE #m"),
    "redundant parentheses": delete_if("((#n = :low))"),
    "an expression too long": delete_if(" OR ".join(["attribute_exists(#n)"] * 200)),
    "bounds the wrong way round": query("PK = :p AND SK BETWEEN :y AND :x"),
    "a start outside the range": query("PK = :p AND SK > :y", ExclusiveStartKey=key("a")),
    "a limit of zero": query("PK = :p", Limit=0),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_both_refuse(pair, mistake):
    operation, body = MISTAKES[mistake]
    assert pair.send(operation, **body) == {"__type": "ValidationException"}


@pytest.mark.parametrize("expression", ["SET #n = :n SET #s = :n", "REMOVE #m.#k"])
def test_the_model_refuses_what_only_ministack_lets_pass(pair, expression):
    operation, body = update(expression)
    body["TableName"] = pair.table
    assert pair.ask_model(operation, body) == (400, {"__type": "ValidationException"})
    assert pair.ask_emulator(operation, body) == (200, {})


@pytest.mark.parametrize(
    ("operation", "most"),
    [
        ("BatchWriteItem", 25),
        ("BatchGetItem", 100),
        ("TransactWriteItems", 100),
        ("TransactGetItems", 100),
    ],
)
def test_both_limit_the_keys_of_a_request(pair, operation, most):
    def refused(sorts):
        keys = [key(str(sort)) for sort in sorts]
        if operation == "BatchWriteItem":
            writes = [{"PutRequest": {"Item": each}} for each in keys]
            return "__type" in pair.send(operation, RequestItems={pair.table: writes})
        if operation == "BatchGetItem":
            wanted = {"Keys": keys, "ConsistentRead": True}
            return "__type" in pair.send(operation, RequestItems={pair.table: wanted})
        kind = "Get" if operation == "TransactGetItems" else "Delete"
        return "__type" in pair.transact(operation, [(kind, {"Key": each}) for each in keys])

    assert not refused(range(most))
    assert refused(range(most + 1))
    assert refused([1, 2, 1])


def test_both_limit_the_bytes_of_a_transaction(pair):
    big = {"text": text("x" * 390 * 1024)}
    puts = [("Put", {"Item": key(str(sort)) | big}) for sort in range(11)]
    assert pair.transact("TransactWriteItems", puts[:10]) == {}
    assert pair.transact("TransactWriteItems", puts) == {"__type": "ValidationException"}


def test_both_miss_another_table(pair):
    reply = pair.send("GetItem", TableName="other", Key=key("a"), ConsistentRead=True)
    assert reply == {"__type": "ResourceNotFoundException"}
