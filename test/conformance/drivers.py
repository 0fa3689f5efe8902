"""One driver for each way in to a store. Each has a method for every operation of cases.json that
its interface offers, which takes and gives the command line's JSON, or raises Failure."""

import base64
import http.client
import os
import re
import subprocess
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit

from exact import Digits, dumps, load_lines, loads

import tally

PATIENCE_S = 120
TIME = "%Y-%m-%dT%H:%M:%S.%fZ"
TOKEN = "conformance-0123456789"
BUILD = Path(os.environ["TALLY_BUILD"])


class Failure(Exception):
    """`statuses` are those that the failure may stand for, since an exit status covers several."""

    def __init__(self, statuses, message, **details):
        super().__init__(message)
        self.statuses = statuses
        self.details = {name: value for name, value in details.items() if value is not None}


class Driver:
    unreported = frozenset()
    """The fields of results that the interface does not give."""

    def __init__(self, command):
        """`command` is the Tally of ../conftest.py."""
        self.command = command

    def perform(self, operation, arguments):
        return getattr(self, operation)(**arguments)

    def offers(self, operation):
        return hasattr(self, operation)

    def close(self):
        pass


class Node(Driver):
    def __init__(self, command):
        # The script comes as an argument, so that it finds the application's packages.
        script = Path(__file__).with_name("driver.mjs").read_text(encoding="utf-8")
        self.process = subprocess.Popen(
            ["node", "--input-type=module", "--eval", script, command.url],
            cwd=(BUILD / "test/node/app.path").read_text().strip(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def perform(self, operation, arguments):
        line = dumps([operation, arguments], lambda number: dumps({"$digits": number.text}))
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()
        reply = loads(self.process.stdout.readline())
        if failure := reply.get("failure"):
            raise Failure({failure.pop("status")}, **failure)
        return reply["result"]

    def offers(self, operation):
        return True

    def close(self):
        self.process.communicate(timeout=PATIENCE_S)
        assert self.process.returncode == 0


class Python(Driver):
    def __init__(self, command):
        self.store = tally.open(command.url)

    def perform(self, operation, arguments):
        try:
            return super().perform(operation, arguments)
        except TypeError as error:
            raise Failure({"invalid"}, str(error)) from error
        except tally.Error as error:
            names = "command", "position", "problems"
            details = {name: getattr(error, name, None) for name in names}
            raise Failure({error.status}, str(error), **details) from error

    def close(self):
        self.store.close()

    def _value(self, value):
        if isinstance(value, dict):
            return {key: self._value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value(item) for item in value]
        return Decimal(value.text) if isinstance(value, Digits) else value

    def _event(self, event):
        fields = {k: v for k, v in self._value(event).items() if k not in ("position", "time")}
        for name in "data", "metadata":
            if name in fields and fields[name] is None:
                fields[name] = tally.Json("null")
        if "data_base64" in fields:
            fields["data"] = base64.b64decode(fields.pop("data_base64"))
        return tally.Event(**fields)

    def _query(self, query):
        return tally.Query.any_of(tally.Query(**item) for item in (query or {}).get("items", []))

    def _condition(self, failIfEventsMatch, **rest):
        return tally.Condition(self._query(failIfEventsMatch), **rest)

    def _command(self, events, condition=None):
        return tally.Command(
            [*map(self._event, events)], condition and self._condition(**condition)
        )

    def _json(self, event):
        """Goes through Python's values, but for a null, which only the stored text tells from
        none."""
        time = event.time.strftime(TIME)
        result = {"position": event.position, "time": time, "type": event.type}
        result["tags"] = list(event.tags)
        if isinstance(event.data, bytes):
            result["data_base64"] = base64.b64encode(event.data).decode()
        elif event.raw_data is not None:
            result["data"] = loads(tally.dumps(event.data))
        if event.raw_metadata is not None:
            result["metadata"] = loads(tally.dumps(event.metadata))
        if event.erased:
            result["erased"] = True
        return result

    def append(self, input, key=None, ignoreOwnEvents=False):
        commands = input if all("events" in entry for entry in input) else [{"events": input}]
        commands = [self._command(**command) for command in commands]
        return vars(
            self.store.append_commands(commands, key=key, ignore_own_events=ignoreOwnEvents)
        )

    def read(self, query=None, **options):
        read = self.store.read(self._query(query), **options)
        return {"events": [*map(self._json, read)], "head": read.head}

    def follow(self, after, query=None):
        with self.store.subscribe(self._query(query), after=after) as subscription:
            return self._json(next(subscription))

    def count(self, query=None, **options):
        return self.store.count(self._query(query), **options)

    def stats(self, **options):
        stats = self.store.stats(**options)
        return {
            **vars(stats),
            "earliest": stats.earliest and stats.earliest.strftime(TIME),
            "period_seconds": int(stats.period.total_seconds()),
            "activity": {start.strftime(TIME): n for start, n in stats.activity.items()},
        }

    def head(self):
        return self.store.head()

    def counter_next(self, name, by=1, **options):
        return self.store.counter(name).next(by, **self._value(options))

    def counter_current(self, name):
        return self.store.counter(name).current()

    def counter_reset(self, name, value):
        self.store.counter(name).reset(value)

    def counter_delete(self, name):
        self.store.counter(name).delete()

    def counters(self, prefix=""):
        values = self.store.counters(prefix)
        return [{"name": name, "value": value} for name, value in values.items()]

    def checkpoint_delete(self, name):
        self.store.checkpoint(name).delete()

    def checkpoint_get(self, name):
        return self.store.checkpoint(name).current()

    def checkpoint_advance(self, name, position):
        return self.store.checkpoint(name).advance(position)

    def checkpoint_reset(self, name, position):
        self.store.checkpoint(name).reset(position)

    def checkpoint_wait(self, name, position, timeoutMs):
        self.store.checkpoint(name).wait(position, timeout=timeoutMs / 1000)

    def checkpoint_skip(self, name):
        return self.store.checkpoint(name).skip()

    def catch_up(self, name, failsOn, leaseMs=10_000):
        types = []

        def handle(event):
            if event.type == failsOn:
                raise tally.StorageError(event.type)
            types.append(event.type)

        self.store.run(name, handle, lease=leaseMs / 1000, max_attempts=1, until_caught_up=True)
        return types

    def checkpoints(self):
        return [
            {"name": name, **vars(details), "error": {"position": details.error_position}}
            for name, details in self.store.checkpoint_details().items()
        ]

    def erase(self, query, **options):
        return vars(self.store.erase(self._query(query), **options))

    def check(self, rebuildIndex=False):
        return vars(self.store.check(rebuild_index=rebuildIndex))

    def export_to(self, file, **options):
        with open(file, "wb") as opened:
            self.store.export_to(opened, **options)

    def import_from(self, file, **options):
        with open(file, "rb") as opened:
            return vars(self.store.import_from(opened, **options))


EXIT_STATUSES = {
    1: {"damaged", "io", "not_ready", "unsupported"},
    2: {"invalid", "overflow"},
    3: {"conflict"},
    4: {"busy"},
    5: {"outcome_unknown"},
}


class CommandLine(Driver):
    unreported = frozenset({"repeated"})

    def _run(self, *words, input="", flags=(), **options):
        """An option that is True is a flag. Gives the values that were printed."""
        flags = [*flags]
        for name, value in options.items():
            flag = "--" + re.sub("[A-Z]", lambda capital: "-" + capital[0].lower(), name)
            if value is True:
                flags.append(flag)
            elif value is not None and value is not False:
                flags.append(f"{flag}={value if isinstance(value, str) else dumps(value)}")
        words = (word if isinstance(word, str) else dumps(word) for word in words)
        process = self.command.start(*flags, "--", *words)
        output, errors = (text.decode() for text in process.communicate(input.encode(), PATIENCE_S))
        if process.returncode == 0:
            return load_lines(output)
        details = {}
        if conflict := re.search(r"command (\d+) failed.*position (\d+)", errors):
            details = {"command": int(conflict[1]) - 1, "position": int(conflict[2])}
        if '"problems"' in output:
            details = {"problems": errors.splitlines()[: loads(output)["problems"]]}
        raise Failure(EXIT_STATUSES[process.returncode], errors, **details)

    def append(self, input, **options):
        return self._run("append", input=dumps(input), **options)[0]

    def read(self, **options):
        return self._run("read", format="json", **options)[0]

    def follow(self, **options):
        return self._run("read", follow=True, limit=1, **options)[0]

    def count(self, **options):
        return self._run("read", count=True, **options)[0]

    def stats(self, **options):
        return self._run("stats", **options)[0]

    def head(self):
        return self.read(limit=0, backwards=True)["head"]

    def counter_next(self, name, **options):
        return self._run("counter", "next", name, **options)[0]

    def counter_current(self, name):
        return self._run("counter", "current", name)[0]

    def counter_reset(self, name, value):
        self._run("counter", "reset", name, value)

    def counter_delete(self, name):
        self._run("counter", "delete", name)

    def counters(self, **options):
        return self._run("counter", "list", **options)

    def checkpoint_delete(self, name):
        self._run("checkpoint", "delete", name)

    def checkpoint_get(self, name):
        return self._run("checkpoint", "wait", name, 0)[0]

    def checkpoint_reset(self, name, position):
        self._run("checkpoint", "reset", name, position)

    def checkpoint_wait(self, name, position, timeoutMs):
        self._run("checkpoint", "wait", name, position, timeoutMs=timeoutMs)

    def checkpoint_skip(self, name):
        return self._run("checkpoint", "skip", name)[0]

    def catch_up(self, name, failsOn, **options):
        picky = f"cat > batch; ! grep -q {failsOn} batch && cat batch"
        options |= {"follow": True, "untilCaughtUp": True, "maxAttempts": 1, "exec": picky}
        return [event["type"] for event in self._run("read", checkpoint=name, **options)]

    def checkpoints(self):
        return self._run("checkpoint", "list")

    def erase(self, fields=(), untag=(), **options):
        lists = [f"--field={field}" for field in fields] + [f"--untag={tag}" for tag in untag]
        return self._run("erase", flags=lists, **options)[0]

    def check(self, **options):
        return self._run("check", **options)[0]

    def export_to(self, file, **options):
        flags = (f"--{name}={value}" for name, value in options.items())
        Path(file).write_text(self.command("export", *flags), encoding="utf-8")

    def import_from(self, file, **options):
        return self._run("import", file, **options)[0]


class Http(Driver):
    def __init__(self, command):
        tokens = command.folder / "tokens"
        tokens.write_text(f"driver write,erase {TOKEN}\n")
        self.process = command.start("serve", "--listen", "127.0.0.1:0", "--tokens", tokens)
        self.address = urlsplit(loads(self.process.stdout.readline())["url"]).netloc
        self.connections = []

    def close(self):
        for connection in self.connections:
            connection.close()
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE_S)
        assert self.process.returncode == 0

    def _send(self, method, *path, body=None, headers=None, **parameters):
        target = "/v1/" + "/".join(quote(part, safe="") for part in path)
        if parameters:
            texts = {
                n: v if n in ("prefix", "since", "until") else dumps(v)
                for n, v in parameters.items()
            }
            target += "?" + urlencode(texts)
        headers = {"Content-Type": "application/json", **(headers or {})}
        headers["Authorization"] = f"Bearer {TOKEN}"
        connection = http.client.HTTPConnection(self.address, timeout=PATIENCE_S)
        self.connections.append(connection)
        connection.request(method, target, None if body is None else dumps(body), headers)
        reply = connection.getresponse()
        if reply.status != 200:
            self._fail(loads(reply.read()))
        return reply

    def _fail(self, problem):
        details = {"command": problem.get("command_index"), "position": problem.get("position")}
        raise Failure({problem["code"]}, problem["detail"], **details)

    def _json(self, *request, **options):
        return loads(self._send(*request, **options).read())

    def append(self, input, key=None, ignoreOwnEvents=False):
        headers = {} if key is None else {"Idempotency-Key": key.encode()}
        reply = self._send(
            "POST", "append", body=input, headers=headers, ignore_own_events=ignoreOwnEvents
        )
        return {**loads(reply.read()), "repeated": "Idempotent-Replayed" in reply.headers}

    def read(self, query=None, **options):
        return self._json("GET" if query is None else "POST", "read", body=query, **options)

    def follow(self, **options):
        with self._send("GET", "subscribe", **options) as reply:
            data = loads(next(line for line in reply if line.startswith(b"data: "))[6:])
        return self._fail(data) if "code" in data else data

    def count(self, query=None, **options):
        method = "GET" if query is None else "POST"
        return self._json(method, "count", body=query, **options)["count"]

    def stats(self, **options):
        return self._json("GET", "stats", **options)

    def head(self):
        return self._json("GET", "head")["head"]

    def erase(self, **body):
        return self._json("POST", "erase", body=body)

    def counter_next(self, name, key=None, **body):
        headers = {} if key is None else {"Idempotency-Key": key.encode()}
        reply = self._json("POST", "counters", name, "next", body=body or None, headers=headers)
        return reply["value"]

    def counter_current(self, name):
        return self._json("GET", "counters", name)["value"]

    def counter_reset(self, name, **body):
        self._json("PUT", "counters", name, body=body)

    def counter_delete(self, name):
        self._json("DELETE", "counters", name)

    def counters(self, **parameters):
        return self._json("GET", "counters", **parameters)["counters"]

    def checkpoint_delete(self, name):
        self._json("DELETE", "checkpoints", name)

    def checkpoint_get(self, name):
        return self._json("GET", "checkpoints", name)["position"]

    def checkpoint_advance(self, name, **body):
        return self._json("POST", "checkpoints", name, "advance", body=body)["position"]

    def checkpoint_reset(self, name, **body):
        self._json("PUT", "checkpoints", name, body=body)

    def checkpoint_wait(self, name, position, timeoutMs):
        self._json("GET", "checkpoints", name, "wait", position=position, timeout_ms=timeoutMs)

    def checkpoint_skip(self, name):
        return self._json("POST", "checkpoints", name, "skip")["position"]

    def checkpoints(self):
        return self._json("GET", "checkpoints")["checkpoints"]


DRIVERS = [Node, Python, CommandLine, Http]
