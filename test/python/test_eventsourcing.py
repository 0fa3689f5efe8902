import pickle
from dataclasses import dataclass

import pytest
from helpers import PATIENCE, in_thread

import tally

pytest.importorskip("eventsourcing", reason="it needs Python 3.11")

from eventsourcing import persistence
from eventsourcing.dcb import tests as shipped
from eventsourcing.dcb.api import DCBAppendCondition, DCBEvent, DCBQuery, DCBQueryItem
from eventsourcing.dcb.application import DCBApplication
from eventsourcing.dcb.domain import EnduringObject, InitialDecision, Tagged
from eventsourcing.dcb.persistence import DCBMapper

from tally.eventsourcing import TallyRecorder


@pytest.mark.parametrize("case", ["_test_append_read", "_test_append_subscribe"])
def test_the_librarys_own_cases_pass_where_positions_have_no_gaps(url, store, case):
    if url.startswith("dynamodb:"):
        pytest.skip("the cases compute with positions")
    getattr(shipped.DCBRecorderTestCase(), case)(TallyRecorder(store))


def test_an_application_runs_on_the_store_that_its_environment_names(url):
    environment = {"PERSISTENCE_MODULE": "tally.eventsourcing", "TALLY_STORE": url}
    claim = DCBEvent("Claimed", b"\xff", ["name=ada"])
    query = DCBQuery([DCBQueryItem(tags=claim.tags)])
    with DCBApplication(environment) as application:
        recorder = application.recorder
        position = recorder.append([claim], DCBAppendCondition(query))
        with pytest.raises(persistence.IntegrityError):
            recorder.append([claim], DCBAppendCondition(query))
        response = recorder.read(query)
        assert [(found.event, found.position) for found in response] == [(claim, position)]
        recorder.append([claim], DCBAppendCondition(query, response.head))
    with pytest.raises(persistence.InterfaceError):
        recorder.read()


def test_an_application_without_a_url_is_told_so():
    with pytest.raises(persistence.InfrastructureFactoryError, match="TALLY_STORE"):
        DCBApplication({"PERSISTENCE_MODULE": "tally.eventsourcing", "TALLY_STORE": ""})


def test_an_append_of_nothing_is_their_programming_error(memory):
    with pytest.raises(persistence.ProgrammingError):
        TallyRecorder(memory).append([])


def test_other_writers_json_arrives_as_bytes(memory):
    memory.append([tally.Event("A", data={"é": 1}), tally.Event("B")])
    assert [found.event.data for found in TallyRecorder(memory).read()] == ['{"é":1}'.encode(), b""]


def test_stopping_a_subscription_ends_its_iteration(memory):
    with TallyRecorder(memory).subscribe() as subscription:
        following = in_thread(list, subscription)
    assert following.result(PATIENCE) == []


def test_positions_that_the_log_never_gave_out_are_their_programming_error(memory):
    recorder = TallyRecorder(memory)
    with pytest.raises(persistence.ProgrammingError):
        next(recorder.subscribe(after=5))
    with pytest.raises(persistence.ProgrammingError):
        recorder.append([DCBEvent("A", b"", [])], DCBAppendCondition(after=5))


class Dog(EnduringObject):
    @dataclass
    class Registered(InitialDecision):
        originator_topic: str
        dog_id: str

        def as_dict(self):
            return dict(vars(self))


class Mapper(DCBMapper):
    def to_dcb_event(self, event):
        return DCBEvent("Registered", pickle.dumps(event.decision), event.tags)

    def to_domain_event(self, event):
        return Tagged(event.tags, pickle.loads(event.data))


@pytest.mark.parametrize("count", [1001, 20_000])
def test_get_many_takes_thousands_of_ids(count):
    environment = {"PERSISTENCE_MODULE": "tally.eventsourcing", "TALLY_STORE": "memory:"}
    with DCBApplication({**environment, "MAPPER_TOPIC": f"{__name__}:Mapper"}) as dogs:
        known = [Dog(), Dog()]
        for dog in known:
            dogs.repository.save(dog)
        ids = [known[0].id, *map(str, range(count - 2)), known[1].id]
        found = dogs.repository.get_many(*ids)
    assert [dog and dog.id for dog in found] == [ids[0], *[None] * (count - 2), ids[-1]]
