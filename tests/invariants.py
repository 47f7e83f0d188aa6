"""What must hold of an engine between any two events."""

from collections import Counter

from scheduler.engine.entry import State
from scheduler.engine.shadow import ShadowEngine


def validate(engine):
    if engine.in_cycle:
        return
    cluster, entries = engine.cluster, engine.queue.entries
    assert list(cluster.nodes.keys()) == list(cluster.loads.keys())
    assert cluster.node_count == len(list(cluster.node_names()))
    assert len(cluster.pods) == sum(len(load.pods) for load in cluster.loads)
    assert len(cluster.nominees) == sum(len(load.nominees) for load in cluster.loads)
    for name in list(cluster.loads.keys()):
        load = cluster.loads.get(name)
        assert cluster.nodes.row(name) == cluster.loads.row(name)
        assert cluster.node(name) or load.pods or load.nominees or load.holds
        requested = Counter()
        for uid, pod in load.pods.items():
            assert (cluster.pods.get(uid), pod.node_name) == (pod, name)
            requested.update(pod.requests.amounts)
        assert load.requested == requested

    for uid, entry in entries.items():
        assert (uid in cluster.pods) == (entry.state in (State.WAITING, State.ASSUMED))
        assert entry.state is not State.PREEMPTING or uid in cluster.nominees
        assert entry.retry_at > engine.clock.now
        assert entry.retry_at >= engine.clock.deadline
    for nominee in cluster.nominees:
        assert nominee.uid not in cluster.pods
        assert nominee.uid in entries or nominee.uid in engine._rivals
    for uid, hold in cluster.holds.items():
        assert entries[uid].state not in (State.WAITING, State.ASSUMED, State.GATED)
        assert cluster.loads.get(hold.pod.node_name).holds[uid] is hold
    states = Counter(entry.state for entry in entries.values())
    assert len(engine.queue._active) == states[State.ACTIVE]
    # A shadow parks the pods that it would bind, with no rejection for a change to lift.
    asleep = sum(each.state is State.PARKED and not each.rejection for each in entries.values())
    assert not asleep or isinstance(engine, ShadowEngine)
    assert len(engine.queue._parking) == states[State.PARKED] - asleep
    assert len(engine._bindings._bindings) == states[State.ASSUMED]
    assert len(engine._preemptions._by_member) == states[State.PREEMPTING]
    assert engine._statuses._statuses.keys() <= entries.keys()
    assert len(engine._launches._launches) == states[State.WAITING]
    assert engine._launches.waiting.keys() <= engine._launches._launches.keys()
    assert engine._launches._reserved.keys() <= entries.keys()
    _validate_bookings(engine)


def _validate_bookings(engine):
    cluster, preparations = engine.cluster, engine.preparations
    store, jobs = cluster.store, preparations.jobs
    assert preparations._due.keys() <= jobs.keys() <= engine._launches._launches.keys()
    watching = {(name, uid) for name, uids in preparations._watchers.items() for uid in uids}
    assert watching == {(name, uid) for uid, job in jobs.items() for name in job.watched}
    # Only a pod that is being prepared, or a patch that may land, keeps anything from others.
    booked = {pod.uid: pod.bookings for pod in cluster.pods if pod.bookings}
    assert booked.keys() <= engine._launches._launches.keys()
    assert booked == {k: v for k, v in store._by_holder.items() if k not in preparations._sent}
    held = {each[:2] for bookings in store._by_holder.values() for each in bookings}
    assert store._booked.keys() == store._hidden.keys() == held
    users = {(key, uid) for key, uids in cluster.users.items() for uid in uids}
    assert users == {(x.claim, pod.uid) for pod in cluster.pods for x in pod.volumes if x.claim}
