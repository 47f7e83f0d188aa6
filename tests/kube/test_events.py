import time

import pytest

from scheduler.kube.events import Recorder
from scheduler.objects.meta import Reference

WEB = Reference("v1", "Pod", "web", "uid-1", "default")


@pytest.fixture
def recorder(client):
    return Recorder(client, "tenure-0", capacity=3, memory=2)


@pytest.fixture
def flush(recorder, wire):
    def flush():
        while len(recorder):
            wire.run(recorder.take())

    return flush


def record(recorder, note="no room", regarding=WEB, controller="tenure", **more):
    kind = {"type": "Warning", "reason": "FailedScheduling", "action": "Scheduling"}
    recorder.record(regarding, controller=controller, note=note, **kind, **more)


def counts(api):
    return [(each["note"], each.get("series", {}).get("count", 1)) for each in api.events("web")]


def test_repeats_become_a_series_that_outlives_its_event(recorder, flush, api):
    record(recorder)
    flush()
    assert counts(api) == [("no room", 1)]

    record(recorder)
    record(recorder)
    record(recorder, "still no room")
    assert len(recorder) == 2
    flush()
    assert counts(api) == [("no room", 3), ("still no room", 1)]

    api.delete("Event", api.events("web")[0]["metadata"]["name"])
    record(recorder)
    flush()
    assert counts(api) == [("no room", 4), ("still no room", 1)]


def test_what_the_server_would_refuse_is_made_to_fit(recorder, flush, api):
    long = Reference("v1", "Pod", "a" * 235 + "-" + "b" * 17, "uid-2", "default")
    batch = Reference("scheduling.k8s.io/v1", "PriorityClass", "Batch:1", "uid-3")
    record(recorder, "x" + "é" * 600, controller="my scheduler!", related=long)
    record(recorder, "é" * 512, long, controller="example.com/" + "s" * 70)
    record(recorder, regarding=batch, controller="漢")
    flush()

    [cut], [whole], [scoped] = api.events("web"), api.events(long.name), api.events("Batch:1")
    assert (cut["note"], cut["related"]["uid"]) == ("x" + "é" * 509 + " ...", "uid-2")
    assert whole["note"] == "é" * 512
    assert [each["reportingController"] for each in (cut, whole, scoped)] == [
        "my-scheduler",
        "example.com/" + "s" * 63,
        "tenure",
    ]


def test_a_write_is_tried_a_few_times_and_makes_no_duplicate(recorder, flush, api, proxy):
    proxy.answer("POST", "events", 429)
    proxy.drop_reply("POST", "events")
    record(recorder)
    flush()
    assert (counts(api), recorder.dropped) == ([("no room", 1)], 0)

    refusals = proxy.answer("POST", "events", 500, times=None)
    record(recorder, "lost")
    flush()
    assert (len(refusals.caught), recorder.dropped) == (4, 1)


def test_the_backlog_and_the_memory_of_series_are_bounded(recorder, flush, api):
    before = time.time()
    record(recorder, "a")
    after = time.time()
    for note in "bcda":
        record(recorder, note)
    assert (len(recorder), recorder.dropped) == (3, 1)
    assert before <= recorder.oldest <= after

    flush()
    assert recorder.oldest is None
    record(recorder, "a")
    flush()
    assert counts(api) == [("a", 2), ("b", 1), ("c", 1), ("a", 1)]
