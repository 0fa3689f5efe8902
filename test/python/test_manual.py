"""The examples of docs/python.md run as they are printed."""

import asyncio
import importlib.util
import re
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import httpx

MANUAL = (Path(__file__).parents[2] / "docs/python.md").read_text()
*EXAMPLES, HANDLER = re.findall(r"^```python\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)


def test_the_examples_run_one_after_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in EXAMPLES:
        if "eventsourcing" not in example or importlib.util.find_spec("eventsourcing"):
            exec(example, names)
    assert [event.tags[1] for event in names["roster"]] == ["student=s7", "student=s8"]
    asyncio.run(use_wallets(names["app"]))


async def use_wallets(app):
    path, digits = f"/wallets/{uuid4()}/moves", "0.12345678901234567890"
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app")
    async with app.router.lifespan_context(app), client:
        first, repeat, refused = [
            await client.post(path, params={"amount": amount}, headers={"Idempotency-Key": key})
            for amount, key in [(digits, "a"), (digits, "a"), ("-1", "b")]
        ]
        assert repeat.json() == first.json() | {"repeated": True}
        assert refused.status_code == 409
        assert (await client.get(path)).text.count(f'"amount":{digits}') == 1


def test_the_lambda_handler_gives_a_name_to_one_request(url, monkeypatch):
    monkeypatch.setenv("TALLY_STORE", url)
    module = {}
    exec(HANDLER, module)

    def invoke(request_id):
        context = SimpleNamespace(
            aws_request_id=request_id, get_remaining_time_in_millis=lambda: 120_000
        )
        return module["handler"]({"name": "ada"}, context)

    with module["store"] as store:
        first, repeat, rival = invoke("1"), invoke("1"), invoke("2")
        [event] = store.read()
    assert first == repeat == {"claimed": True, "position": event.position}
    assert rival == {"claimed": False}
