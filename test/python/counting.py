"""Read models that add 1 under each event's position. As a program, a runner that dies or freezes:

counting.py STORE KIND SETTING (die | freeze) EVENT
"""

import json
import os
import random
import signal
import sys
import threading

import tally

RUNNER = {"until_caught_up": True, "batch_size": 4, "lease": 0.5}
KEY = {"id": "position"}


def add_row(position):
    return (
        f"INSERT INTO counts AS c VALUES ({position}, 1) ON CONFLICT (id) DO UPDATE SET n = c.n + 1"
    )


def add_item(table, name):
    update = {"TableName": table.name, "Key": {"id": str(name)}, "UpdateExpression": "ADD n :one"}
    return {"Update": update | {"ExpressionAttributeValues": {":one": 1}}}


def resource():
    import boto3

    return boto3.resource(
        "dynamodb", os.environ["AWS_REGION"], endpoint_url=os.environ["TALLY_TEST_DYNAMODB"]
    )


def counting(store, kind, setting, on_event=lambda: None):
    if kind == "items":
        from tally.dynamodb import read_model

        table = resource().Table(setting)
        return read_model(table, lambda e: on_event() or [add_item(table, e.position)], key=KEY)

    from tally.dbapi import read_model

    source = store.sql
    if kind == "psycopg":
        import psycopg

        source = psycopg.connect(**json.loads(setting))
    return read_model(source, lambda tx, e: on_event() or tx.execute(add_row(e.position)))


def main(url, kind, setting, fate, at):
    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    def on_event():
        nonlocal events
        events += 1
        if events == int(at) and fate == "freeze":
            print("frozen", flush=True)
            os.kill(os.getpid(), signal.SIGSTOP)
        elif events == int(at):
            threading.Timer(random.uniform(0, 0.02), die).start()
        elif events == 16:
            die()

    events = 0
    with tally.open(url) as store:
        store.run("counts", **RUNNER, **counting(store, kind, setting, on_event))


if __name__ == "__main__":
    main(*sys.argv[1:])
