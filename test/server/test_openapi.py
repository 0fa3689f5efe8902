"""docs/openapi.json, against the server."""

import json
import re
from pathlib import Path

import jsonschema
import pytest

ROOT = Path(__file__).parents[2]
SPEC = json.loads((ROOT / "docs" / "openapi.json").read_text())
OPERATIONS = [(method, path) for path, methods in SPEC["paths"].items() for method in methods]


@pytest.fixture
def permitted(serve, tally):
    """A server that is asked with a token for every route."""
    token = "examples-0123456789"
    (tally.folder / "tokens").write_text(f"examples write,erase {token}\n")
    server = serve(tally, "--tokens", "tokens")
    server.headers["Authorization"] = f"Bearer {token}"
    return server


def resolve(node):
    if "$ref" not in node:
        return node
    _, _, kind, name = node["$ref"].split("/")
    return SPEC["components"][kind][name]


def closed(node):
    """The description lets replies gain fields, but today it must name them all."""
    if not isinstance(node, dict):
        return node
    node = {name: closed(value) for name, value in node.items()}
    return {"additionalProperties": False, **node} if "properties" in node else node


def validate(value, schema):
    jsonschema.Draft202012Validator(closed({**schema, "components": SPEC["components"]})).validate(
        value
    )


def check_reply(operation, reply):
    responses = operation["responses"]
    content = resolve(responses.get(str(reply.status), responses["default"]))["content"]
    type = reply.headers.get_content_type()
    assert type in content
    if type == "text/event-stream":
        validate(reply.event()["data"], {"$ref": "#/components/schemas/Event"})
    elif type.endswith("json"):
        validate(reply.read().json, content[type]["schema"])


def prepare_checkpoint(server, target):
    """Gives it the lease or the failure that the operation needs, and returns the token if any."""
    checkpoint, _, verb = target.rpartition("/")
    if verb in ("skip", "acquire", "renew", "release"):
        server.ok("PUT", checkpoint, {"position": 40})
    if verb == "skip":
        follow = ["read", "--follow", "--checkpoint", checkpoint.rpartition("/")[2]]
        server.tally.fails(1, *follow, "--max-attempts", 1, "--exec", "false")
    if verb in ("renew", "release"):
        return server.ok("POST", f"{checkpoint}/acquire", {})["token"]
    return None


def send_example(server, method, path, optional):
    """Sends the operation's examples: the required parameters, and one more or none."""
    operation = SPEC["paths"][path][method]
    places = {"query": {}, "header": {}, "path": {}}
    for parameter in map(resolve, operation.get("parameters", [])):
        if parameter.get("required") or parameter is optional:
            holder = parameter.get("content", {}).get("application/json", parameter)
            validate(example := holder["example"], holder["schema"])
            plain = isinstance(example, str | list)
            places[parameter["in"]][parameter["name"]] = example if plain else json.dumps(example)
    body = operation.get("requestBody", {}).get("content", {}).get("application/json")
    if body:
        validate(example := body["example"], body["schema"])
        if "condition" in example:  # or it would conflict with itself the second time
            condition = {**example["condition"], "after": server.ok("GET", "/v1/head")["head"]}
            body = {"example": {**example, "condition": condition}}
    target = path.format(**places["path"])
    if token := prepare_checkpoint(server, target):
        body = {"example": {**example, "token": token}}
    return server.open(
        method.upper(), target, body and body["example"], places["header"], **places["query"]
    )


def test_every_example_gets_a_reply_as_described(permitted):
    server = permitted
    server.append(
        {"type": "SeatTaken", "tags": ["course=c1"], "data": 1, "metadata": {}},
        {"type": "Blob", "data_base64": "AA=="},
        *[{"type": "SeatTaken"}] * 39,
    )
    server.ok("PUT", "/v1/counters/invoice", {"value": 1})
    server.ok("PUT", "/v1/checkpoints/invoice", {"position": 41})
    for method, path in OPERATIONS:
        operation = SPEC["paths"][path][method]
        for optional in [None, *map(resolve, operation.get("parameters", []))]:
            reply = send_example(server, method, path, optional)
            assert reply.status in (200, 302), (path, optional, reply.read().text)
            check_reply(operation, reply)


def test_problems_are_as_described(server):
    append = SPEC["paths"]["/v1/append"]["post"]
    command = {"events": [{"type": "T"}], "condition": {"failIfEventsMatch": {"items": []}}}
    for body, headers, status in [
        ([command, command], {}, 409),
        ({}, {}, 400),
        (command, {"Content-Type": "text/plain"}, 415),
        (command, {"Origin": "null"}, 403),
    ]:
        reply = server.open("POST", "/v1/append", body, headers)
        assert reply.status == status
        check_reply(append, reply)


def test_it_names_every_route_and_parameter_of_the_server(permitted):
    server = permitted
    table = (ROOT / "src" / "server" / "routes" / "routes.c").read_text()
    routes = re.findall(r'\{"(GET|PUT|POST|DELETE)", "([^"]+)"', table)
    assert sorted((method.lower(), path) for method, path in routes) == sorted(OPERATIONS)
    for method, path in OPERATIONS:
        detail = server.problem(400, method.upper(), path.format(name="n"), unheard="of")["detail"]
        described = map(resolve, SPEC["paths"][path][method].get("parameters", []))
        names = {parameter["name"] for parameter in described if parameter["in"] == "query"}
        assert set(detail.partition("takes: ")[2].split()) == names


def test_the_server_hands_it_out(server):
    assert server.ok("GET", "/v1/openapi.json") == SPEC


def test_the_manual_names_every_route():
    text = (ROOT / "docs" / "http.md").read_text()
    assert [path for method, path in OPERATIONS if f"{method.upper()} {path}" not in text] == []
