"""Every fault strikes in the middle of a backlog with preemption, and the same check follows."""

import pytest

from tests.faults.faults import OF_THE_CLUSTER, OF_THE_LEADER, long_outage_while_a_gang_is_evicted
from tests.faults.wave import CLASSES, SHORT_LEASE, Wave
from tests.faults.witness import Witness

SLOW = "victim_stuck_on_a_finalizer", "watch_silent", "etcd_compacted", "bindings_late"
SLOW += "leader_killed_before_a_nomination", "leader_killed_between_two_marks"


def cases(faults):
    return [pytest.param(x, marks=[pytest.mark.full] * (x in SLOW)) for x in faults]


@pytest.fixture
def suffer(control_plane, api, proxy, kubelets, tenure):
    def run(fault, replicas, config=None):
        def start():
            return tenure(config, kubeconfig=proxy.kubeconfig)

        api.create(*CLASSES)
        with Witness(api) as witness:
            wave = Wave(control_plane, proxy, witness, [start() for _ in range(replicas)], start)
            fault(wave)
            wave.check()

    return run


@pytest.mark.parametrize("fault", cases(OF_THE_CLUSTER))
def test_one_replica_finishes_the_backlog_safely(suffer, fault):
    suffer(OF_THE_CLUSTER[fault], 1)


@pytest.mark.parametrize("fault", cases(OF_THE_LEADER))
def test_the_standby_finishes_the_backlog_safely(suffer, fault):
    suffer(OF_THE_LEADER[fault], 2, SHORT_LEASE)


@pytest.mark.full
@pytest.mark.timeout(600)
def test_an_eviction_of_a_gang_is_finished_after_a_long_outage(suffer):
    suffer(long_outage_while_a_gang_is_evicted, 2, SHORT_LEASE)
