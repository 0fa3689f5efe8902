"""What holds for both versions of the library. The last test runs the others on version 10."""

import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from uuid import uuid4

import pytest

import tally

pytest.importorskip("eventsourcing", reason="it needs Python 3.11")

from eventsourcing import persistence
from eventsourcing.dcb import api, application
from eventsourcing.dcb import tests as shipped

IS_10 = hasattr(api, "DcbEvent")
DCB = "Dcb" if IS_10 else "DCB"
errors = import_module("eventsourcing.errors") if IS_10 else persistence
Base = getattr(application, "BasicDcbApplication" if IS_10 else "DCBApplication")
Condition = getattr(api, DCB + "AppendCondition")
CLAIMS = getattr(api, DCB + "Query")([getattr(api, DCB + "QueryItem")(tags=["name=ada"])])


@pytest.fixture
def recorder_of():
    applications = []

    def start(name, url, **settings):
        env = {"PERSISTENCE_MODULE": "tally.eventsourcing", "TALLY_STORE": str(url), **settings}
        applications.append(type(name, (Base,), {})(env=env))
        return applications[-1].recorder

    yield start
    for each in applications:
        each.factory.close()


def claim(data):
    more = {"uuid": uuid4(), "metadata": {"by": "web"}} if IS_10 else {}
    return getattr(api, DCB + "Event")(type="Claimed", data=data, tags=["name=ada"], **more)


def data_of(events):
    return [found.event.data for found in events]


@pytest.mark.parametrize("case", ["_test_append_read", "_test_append_subscribe"])
def test_the_librarys_own_cases_pass_for_an_application(recorder_of, path, case):
    getattr(getattr(shipped, DCB + "RecorderTestCase")(), case)(recorder_of("School", path))


def test_applications_are_kept_apart(recorder_of, url):
    dogs, cats = recorder_of("Dogs", url), recorder_of("Cats", url)
    last = dogs.append([claim(b"dog")] * 3, Condition(CLAIMS))
    assert (data_of(cats.read()), cats.head()) == ([], None)
    cats.append([mine := claim(b"cat")], Condition(CLAIMS))
    cats.append([claim(b"kitten")])
    for recorder in dogs, cats, recorder_of("CATS", url):
        with pytest.raises(persistence.IntegrityError):
            recorder.append([claim(b"again")], Condition(CLAIMS))
    assert (data_of(dogs.read(CLAIMS)), dogs.head()) == ([b"dog"] * 3, last)
    response = cats.read(limit=1)
    [found] = response
    assert (found.event, found.position) == (mine, response.head)
    with cats.subscribe() as subscription:
        assert next(subscription) == found
    dogs.append([claim(b"puppy")], Condition(CLAIMS, last))


def test_events_that_name_no_application_count_for_all(recorder_of, path):
    """The first release stored every event so."""
    dogs, cats = recorder_of("Dogs", path), recorder_of("Cats", path)
    dogs.store.append(tally.Event("Claimed", ["name=ada"], b"\xff"))
    [found] = dogs.read()
    assert (found.event.tags, found.event.data) == (["name=ada"], b"\xff")
    assert list(cats.read(CLAIMS)) == [found]
    with pytest.raises(persistence.IntegrityError):
        cats.append([claim(b"cat")], Condition(CLAIMS))


def test_what_was_erased_is_not_delivered(recorder_of, path):
    dogs, cats = recorder_of("Dogs", path), recorder_of("Cats", path)
    dogs.append([claim(b"dog")])
    dogs.store.erase(tally.match.tags(name="ada"), yes=True)
    assert list(dogs.read()) == list(cats.read()) == []


def test_an_erasures_record_fails_no_condition(recorder_of, path):
    dogs = recorder_of("Dogs", path)
    dogs.store.append(tally.Event("Other", ["user=u1"], "secret"))
    dogs.append([claim(b"dog")])
    dogs.store.erase(tally.match.tags(user="u1"), yes=True)
    last = dogs.append([claim(b"puppy")], Condition(getattr(api, DCB + "Query")(), dogs.head()))
    assert dogs.head() == last


def test_a_missing_store_is_created_unless_create_table_says_no(recorder_of, url):
    name = f"new{uuid4().hex}"
    missing = re.sub(r"(?<=schema=)\w+|(?<=^dynamodb://)[^?]+|\w+(?=\.db$)", name, url)
    with pytest.raises(errors.OperationalError):
        recorder_of("Dogs", missing, CREATE_TABLE="no").head()
    recorder_of("Dogs", missing).append([claim(b"dog")])
    assert data_of(recorder_of("Dogs", missing, DOGS_CREATE_TABLE="0").read()) == [b"dog"]


@pytest.mark.skipif(IS_10, reason="this is that run")
def test_all_this_holds_for_version_10():
    folder = Path(sys.prefix, "eventsourcing-10")
    assert folder.exists(), "run scripts/setup test"
    env = os.environ | {"PYTHONPATH": f"{folder}:{os.environ.get('PYTHONPATH', '')}"}
    options = "-q", "-p", "no:cacheprovider", "-k", "not dynamodb and not postgres and not dsql"
    command = [sys.executable, "-m", "pytest", *options, __file__]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and " passed, 1 skipped" in done.stdout, done.stdout
