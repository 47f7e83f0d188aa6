import json

import pytest

from scheduler.objects.job import JOBS


def disrupted(action, **pattern):
    return {"action": action, "onPodConditions": [{"type": "DisruptionTarget", **pattern}]}


def exited(action, operator, *values):
    return {"action": action, "onExitCodes": {"operator": operator, "values": values}}


def job(*rules, status=None, version="1", **spec):
    metadata = {"name": "j", "namespace": "default", "uid": "u", "resourceVersion": version}
    spec |= {"podFailurePolicy": {"rules": rules}} if rules else {}
    return JOBS.parse(json.dumps({"metadata": metadata, "spec": spec, "status": status or {}}))[1]


IGNORE = disrupted("Ignore")


@pytest.mark.parametrize(
    ("found", "left"),
    [
        (job(), 6),
        (job(backoffLimit=0), 0),
        (job(status={"failed": 4}), 2),
        (job(status={"failed": 9}), 0),
        (job(template={"spec": {"restartPolicy": "OnFailure"}}), 6),
        (job(IGNORE, backoffLimit=0), None),
        (job(disrupted("Ignore", status="True")), None),
        (job(disrupted("Ignore", status="False")), 6),
        (job(disrupted("Ignore", type="ConfigIssue")), 6),
        (job(disrupted("Count"), IGNORE), 6),
        (job(disrupted("FailJob"), IGNORE), 0),
        (job(IGNORE, exited("FailJob", "NotIn", 0)), None),
        (job(exited("FailJob", "NotIn", 0), IGNORE), 0),
        (job(exited("FailJob", "In", 42), IGNORE), None),
        (job(exited("FailJob", "In", 137), IGNORE), 0),
        (job(exited("FailJob", "NotIn", 137, 143), IGNORE), None),
        (job(exited("Count", "In", 137), disrupted("FailJob")), 0),
        (job(exited("Ignore", "In", 143)), 6),
        (job(exited("Ignore", "In", 137, 143), exited("FailJob", "NotIn", 0)), None),
        (job(backoffLimitPerIndex=0), 0),
        (job(backoffLimitPerIndex=1), None),
        (job(backoffLimitPerIndex=1, backoffLimit=3), 3),
        (job(IGNORE, backoffLimitPerIndex=0), None),
        (job(disrupted("FailIndex"), backoffLimitPerIndex=5), 0),
    ],
)
def test_a_job_survives_as_many_evictions_as_its_controller_allows(found, left):
    assert found.survives(1000 if left is None else left)
    assert left is None or not found.survives(left + 1)


def test_a_jobs_progress_is_no_event(world):
    events = []
    world.engine.cache.subscribe(events.append)
    for n in range(3):
        progress = {"active": n, "ready": n, "succeeded": n}
        world.engine.observe(JOBS, "default/j", job(status=progress, version=str(n)))

    assert len(events) == 1
