"""The faults. Each takes a wave to its middle, strikes, and leaves it ready for its check."""

import json
import os
import secrets
import signal
import time
from contextlib import contextmanager
from functools import partial

from tests.builders import HOSTNAME, node, pod
from tests.faults.wave import leads, soon
from tests.faults.witness import REFUSED, evicted, node_of
from tests.rig import SLOW_TO_STOP
from tests.rig.admission import refusing

OUTAGE = 130
WRITES = [("POST", "/binding$"), ("PATCH", "/status$"), ("DELETE", "/pods/")]


@contextmanager
def paused(replica):
    os.kill(replica.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(replica.pid, signal.SIGCONT)


def _leader_first(replicas):
    return soon(lambda: next((each for each in (replicas, replicas[::-1]) if leads(each[0])), None))


def leader_killed(wave, step):
    # Always the first replica, so that the other lives through a whole soak.
    doomed, survivor = wave.replicas
    if _leader_first(wave.replicas)[0] is survivor:
        with paused(survivor):
            soon(lambda: leads(doomed))
    wave.midway(step)
    doomed.kill()
    wave.lose()
    wave.submit_rest()
    soon(lambda: leads(survivor))
    wave.replicas[0] = wave.start()


def leader_paused_past_its_lease(wave):
    wave.midway()
    leader, standby = _leader_first(wave.replicas)
    with paused(leader):
        wave.lose()
        soon(lambda: leads(standby))
        wave.submit_rest()


def api_server_killed_and_restarted(wave):
    wave.midway()
    wave.plane.kill_apiserver()
    wave.lose()
    wave.plane.start_apiserver()
    wave.submit_rest()


def etcd_compacted(wave):
    wave.midway()
    with wave.proxy.gap():
        wave.deliver()
        wave.submit_rest()
        wave.plane.compact_etcd()
        wave.plane.restart_apiserver()  # Or its cache would still have the history.


def watches_cut(wave):
    wave.midway()
    with wave.proxy.gap() as gap:
        gap.wait()
        wave.deliver()
        wave.submit_rest()
    wave.proxy.cut_watches()


def watch_silent(wave):
    wave.midway()
    wave.proxy.silence_watches("/pods$")
    wave.deliver()
    wave.submit_rest()


def watches_split_inside_characters(wave):
    wave.midway()
    wave.proxy.split_characters()
    wave.deliver()
    wave.submit_rest()


def replies_lost(wave):
    wave.midway()
    rules = [wave.proxy.drop_reply(verb, path, times=2) for verb, path in WRITES]
    wave.lose()
    wave.submit_rest()
    soon(lambda: all(rule.caught for rule in rules))


def bindings_late(wave):
    wave.midway()
    wave.preemptions.release()
    wave.submit_rest()

    def bound():
        return sum(bool(node_of(x)) for x in wave.witness.pods(f"{wave.prefix}job"))

    # Until tenure has sent them again and handed out the other 32 GPUs, or wrongly theirs too.
    soon(lambda: bound() >= (32 if len(wave.bindings.caught) >= 8 else 33))
    wave.deliver()


def _answered(wave, code, retry_after=None):
    wave.midway()
    others = [("POST", "/events$"), ("PUT", "/leases/"), ("WATCH", "")]
    refuse = partial(wave.proxy.answer, code=code, times=3, retry_after=retry_after)
    rules = [refuse(verb, path) for verb, path in WRITES + others]
    wave.lose()
    wave.proxy.cut_watches()
    wave.submit_rest()
    soon(lambda: all(rule.caught for rule in rules))


def too_many_requests(wave):
    _answered(wave, 429, retry_after=1)


def internal_errors(wave):
    _answered(wave, 500)


def token_no_longer_valid(wave):
    proxy = wave.proxy
    kubeconfig = json.loads(proxy.kubeconfig.read_text())
    user = kubeconfig["users"][0]["user"]
    valid = proxy.tokens.get(user["token"], user["token"])
    wave.midway()
    proxy.tokens[user["token"]] = "expired"
    wave.deliver()
    soon(lambda: 401 in [each.code for each in wave.bindings.caught])
    wave.submit_rest()
    user["token"] = secrets.token_hex()
    proxy.tokens[user["token"]] = valid
    proxy.kubeconfig.write_text(json.dumps(kubeconfig))


def _refusing(wave, name, verb, subresource=None):
    wave.api.patch("Pod", name, {"metadata": {"labels": {REFUSED: ""}}})
    return refusing(wave.api, name, verb, subresource)


def binding_refused(wave):
    wave.midway()
    with _refusing(wave, f"{wave.prefix}job-0", "POST", "binding"):
        wave.deliver()
        wave.submit_rest()
        wave.check()
        assert wave.api.node_of(f"{wave.prefix}job-0") is None


def deletion_refused(wave):
    wave.midway()
    with _refusing(wave, f"{wave.half_emptied()[0]}-b", "DELETE"):
        wave.deliver()
        wave.submit_rest()
        wave.check()


def victim_stuck_on_a_finalizer(wave):
    wave.midway()
    stuck = f"{wave.half_emptied()[0]}-b"
    wave.api.patch("Pod", stuck, {"metadata": {"finalizers": ["tenure.test/stuck"]}})
    wave.deliver()
    soon(lambda: evicted(*wave.witness.pods(stuck)))
    # As a kubelet does when the containers have ended. It also ends the grace period.
    wave.api.delete("Pod", stuck, grace=0)
    wave.submit_rest()
    wave.check()
    wave.api.patch("Pod", stuck, {"metadata": {"finalizers": None}})


def nodes_deleted(wave):
    wave.midway()
    for name in wave.half_emptied():
        del wave.witness.nodes[name]
        wave.api.delete("Node", name)
    wave.deliver()
    wave.submit_rest()


def pods_recreated_during_a_gap(wave):
    wave.midway()
    listing = wave.proxy.hold("GET", "/pods$", times=None)
    wave.proxy.answer("WATCH", "/pods$", 410, times=len(wave.replicas))
    wave.proxy.cut_watches("/pods$")
    listing.wait()
    # The deletion on the wire now names a protected pod. Of the jobs, one was bound and one not.
    home = wave.half_emptied()[0]
    victim = f"{home.removeprefix(wave.prefix)}-b"
    for namesake in (
        wave.pod(victim, cpu=1, node=home, priority_class="protected"),
        wave.pod("job-0", gpu=1),
        wave.pod("job-19", gpu=1),
    ):
        wave.api.delete("Pod", namesake["metadata"]["name"], grace=0)
        wave.api.create(namesake)
    wave.deliver()
    wave.submit_rest()
    listing.release()


def long_outage_while_a_gang_is_evicted(wave):
    """It outlasts every time-out that tenure has for an eviction, a Binding or a budget."""
    api, proxy, prefix = wave.api, wave.proxy, f"{wave.prefix}gang"
    wave.midway()
    wave.deliver()
    asks = {"requests": {"tenure.test/card": 1}, "terminationGracePeriodSeconds": 600}
    for i in range(3):
        api.create(node(f"{prefix}{i}", cpu=0, allocatable={"tenure.test/card": 1}))
    notes = SLOW_TO_STOP | {"tenure/gang": prefix, "tenure/gang-size": "3"}
    members = [f"{prefix}-{i}" for i in range(3)]
    api.create(*(pod(x, priority_class="batch", annotations=notes, **asks) for x in members))
    soon(lambda: all(map(api.node_of, members)))

    def going():
        return [x for x in members if evicted(api.get("Pod", x))]

    # The preemptor needs only the first member's node, so only the gang's rule takes the others.
    held = proxy.hold("DELETE", f"/{prefix}-[12]$", None, lambda request: not request.dry_run)
    home = {"nodeSelector": {HOSTNAME: api.node_of(members[0])}}
    api.create(pod(f"{prefix}-preemptor", priority_class="urgent", **home, **asks))
    held.wait(2)
    soon(lambda: going() == members[:1])
    wave.plane.kill_apiserver()
    held.discard()
    time.sleep(OUTAGE)
    wave.plane.start_apiserver()

    soon(lambda: going() == members)
    for name in members:
        api.delete("Pod", name, grace=0)
    soon(lambda: api.node_of(f"{prefix}-preemptor"))
    api.delete("Pod", f"{prefix}-preemptor", grace=0)
    for i in range(3):
        api.delete("Node", f"{prefix}{i}")
    wave.submit_rest()


# These need two replicas and a short Lease.
OF_THE_LEADER = {
    "leader_killed_before_a_nomination": partial(leader_killed, step="nomination"),
    "leader_killed_between_two_marks": partial(leader_killed, step="mark"),
    "leader_killed_between_two_deletions": partial(leader_killed, step="deletion"),
    "leader_paused_past_its_lease": leader_paused_past_its_lease,
}
OF_THE_CLUSTER = {
    fault.__name__: fault
    for fault in (
        watch_silent,
        victim_stuck_on_a_finalizer,
        api_server_killed_and_restarted,
        etcd_compacted,
        watches_cut,
        watches_split_inside_characters,
        replies_lost,
        bindings_late,
        too_many_requests,
        internal_errors,
        token_no_longer_valid,
        binding_refused,
        deletion_refused,
        nodes_deleted,
        pods_recreated_during_a_gap,
    )
}
