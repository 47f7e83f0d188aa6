"""The soak's checker notices each broken promise."""

import json
import time

import pytest

from scheduler.objects.meta import rfc3339
from tests.builders import pod
from tests.faults.promises import PromiseChecker
from tests.faults.teams import GPU, RACK

NOW = int(time.time())


class Checker(PromiseChecker):
    def __init__(self, *changes):
        super().__init__(None)
        self._shown = {}
        for each in changes:
            self._judge(self._shown.get(name := each["metadata"]["name"]), each)
            self._shown[name] = each

    def pods(self):
        return list(getattr(self, "_shown", {}).values())


def shown(name, node=None, *, gpus=4, ago=100, evicted=False, marked=True, **notes):
    notes = {f"tenure/{key.replace('_', '-')}": value for key, value in notes.items()}
    where = {"node": node and f"team-{node}", "namespace": "team-a"}
    made = pod(name, requests={GPU: gpus}, annotations=notes, **where)
    conditions = [{"type": "PodScheduled", "lastTransitionTime": rfc3339(NOW - ago)}]
    if evicted:
        made["metadata"] |= {"deletionTimestamp": rfc3339(NOW + 1), "deletionGracePeriodSeconds": 1}
        conditions += [{"type": "DisruptionTarget", "status": "True"}] * marked
    return made | {"status": {"phase": "Running", "conditions": conditions}}


# The last is beyond the team's guarantee.
FOUR = [shown(f"j{i}-0", f"n{i}", ago=100 - 10 * i) for i in range(4)]
RACKED = {"gpus": 1, "gang_size": "2", "topology_required": RACK}
CASES = {
    "": [*FOUR, shown("j3-0", "n3", ago=70, evicted=True)],
    "j0 was evicted while team-a guaranteed it": [*FOUR, shown("j0-0", "n0", evicted=True)],
    "j3-0 was evicted without a mark": [*FOUR, shown("j3-0", "n3", evicted=True, marked=False)],
    "j4-0 was evicted while it was protected": [
        *FOUR,
        *(shown("j4-0", "n4", ago=2, evicted=each) for each in (False, True)),
    ],
    "j5-0 took team-a past its max": [*FOUR, shown("j4-0", "n4"), shown("j5-0", "n5")],
    "j4-0 overcommitted team-n0": [*FOUR, shown("j4-0", "n0", gpus=1)],
    "g spans the racks ['r0', 'r1']": [shown("g-0", "n0", **RACKED), shown("g-1", "n3", **RACKED)],
}


@pytest.mark.parametrize("violation", CASES)
def test_a_violation_is_named(violation):
    assert Checker(*CASES[violation]).violations == [violation] * bool(violation)


def test_a_gang_that_runs_in_part_is_named():
    assert Checker(shown("g-0", "n0", **RACKED), shown("g-1", **RACKED)).partial_gangs() == ["g"]


def test_a_slip_excuses_only_the_time_that_slipped():
    holds = (json.dumps({"startsBy": rfc3339(NOW - ago)}) for ago in (90, 60))
    checker = Checker(*(shown("j-0", hold=each) for each in holds), shown("j-0", "n0", ago=0))
    slip = {"event": "start slipped", "pod": "team-a/j-0", "cause": "node"}
    slip |= {"promised": rfc3339(NOW - 90), "timestamp": rfc3339(NOW - 80)}

    assert checker.broken_promises([slip]) == [("j", NOW - 60)]
    assert len(checker.broken_promises([slip | {"cause": "other"}])) == 2


def test_a_gang_is_promised_the_latest_time_that_its_members_show():
    later, sooner = (json.dumps({"startsBy": rfc3339(NOW - ago)}) for ago in (60, 90))
    told = shown("g-0", hold=later), shown("g-1", hold=later), shown("g-0", hold=sooner)
    bound = shown("g-0", "n0", ago=0), shown("g-1", "n1", ago=0)

    assert Checker(*told, *bound).broken_promises([]) == [("g", NOW - 60)]
