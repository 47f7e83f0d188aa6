"""Pods that start together or not at all, and are evicted likewise."""

from pathlib import Path

import pytest

from tests.builders import gang, member, node, pod, pod_group, priority_class
from tests.e2e.onlooker import A_WHILE, PATIENCE
from tests.rig import eventually, never
from tests.rig.admission import refusing
from tests.rig.chart import pod_group_crd
from tests.rig.sweeper import Sweeper

EXAMPLE = Path(__file__).parents[2] / "examples/gang.yaml"
CRD = "CustomResourceDefinition", "podgroups.scheduling.x-k8s.io"


@pytest.fixture(scope="module")
def sweeper(control_plane, sweeper):
    """Leaves the CRD from test to test, since the server stalls on one that is new."""
    control_plane.api.create(pod_group_crd())
    yield Sweeper(control_plane.api)
    sweeper.sweep()


def bound(api):
    return [each["metadata"]["name"] for each in api.list("Pod") if "nodeName" in each["spec"]]


def until_bound(api, *names):
    """Wait until just these pods are bound."""

    def check():
        assert bound(api) == list(names)
        return True

    eventually(check, PATIENCE)


def status(api, name, **expected):
    """Wait until the group's status has these fields, and return all of it."""

    def check():
        found = api.get("PodGroup", name).get("status", {})
        assert {field: found.get(field) for field in expected} == expected
        return found

    return eventually(check, PATIENCE)


def gangs(scheduler):
    """How many wait, and how many of those are half bound."""
    names = ("tenure_pending_gangs", "tenure_half_bound_gangs")
    return tuple(scheduler.metric(name, profile="tenure") for name in names)


def test_no_member_binds_until_there_is_room_for_all(api, tenure, see):
    api.create(node("n1", cpu=1), node("n2", cpu=1), pod("standing", cpu=1, node="n2"))
    api.create(pod_group("g", 2, scheduleTimeoutSeconds=1))
    scheduler = tenure()
    api.create(member("g", 0, cpu=1))
    see.told(
        "g-0",
        "0/2 nodes are available: PodGroup default/g has 1 of 2 members.",
        "WaitingForMembers",
    )

    api.create(member("g", 1, cpu=1))
    for name in ("g-0", "g-1"):
        see.told(
            name,
            "0/2 nodes are available: 2 Insufficient cpu. "
            "PodGroup default/g: 1 of 2 fit: Insufficient cpu. "
            "Evicting pods of lower priority would not make room.",
        )
    never(lambda: bound(api) != ["standing"], 3)
    status(api, "g", phase="Pending", scheduleStartTime=None)
    assert gangs(scheduler) == (1, 0)
    assert 3 < scheduler.metric("tenure_oldest_pending_gang_age_seconds") < 300

    api.delete("Pod", "standing", grace=0)
    assert {see.node_of("g-0"), see.node_of("g-1")} == {"n1", "n2"}
    status(api, "g", phase="Scheduling")
    assert gangs(scheduler) == (0, 0)
    assert scheduler.metric("tenure_oldest_pending_gang_age_seconds") == 0


def test_a_gang_that_cannot_start_starves_nobody_and_is_not_tried_in_vain(api, tenure, see):
    api.create(node("n1", cpu=6), node("n2", cpu=2), *gang("g", 3, cpu=4))
    scheduler = tenure()
    see.event("g-2", "FailedScheduling")

    api.create(pod("plain", cpu=6))

    assert see.node_of("plain") == "n1"
    never(lambda: scheduler.metric("scheduler_schedule_attempts_total", result="unschedulable") > 3)
    assert bound(api) == ["plain"]


def test_nobody_is_evicted_until_the_whole_gang_then_fits(api, tenure, see):
    api.create(node("n1", cpu=2), node("n2", cpu=2), priority_class("high", 100))
    api.create(pod("low-1", cpu=2, node="n1"), pod("low-2", cpu=2, node="n2"))
    api.create(*gang("g", 3, cpu=2, priority_class="high"))
    tenure()
    see.told(
        "g-0",
        "0/2 nodes are available: 2 Insufficient cpu. PodGroup default/g: 0 of 3 fit: "
        "Insufficient cpu. Evicting pods of lower priority would not make room.",
    )
    never(see.evicted, A_WHILE)

    api.create(node("n3", cpu=2))
    see.evicts("low-1", "low-2")
    api.delete("Pod", "low-1", grace=0)
    never(lambda: bound(api) != ["low-2"], A_WHILE)

    api.delete("Pod", "low-2", grace=0)
    assert {see.node_of(f"g-{n}") for n in range(3)} == {"n1", "n2", "n3"}


def test_two_gangs_of_three_take_turns_on_four_gpus(api, kubelets, tenure, see):
    api.create(node("n1", gpu=4), pod_group("a", 3), pod_group("b", 3))
    tenure()

    # If both were whole at once, and made in the same second, either might go first.
    *members, last = (member(name, n, gpu=1) for n in range(3) for name in "ab")
    api.create(*members)
    until_bound(api, "a-0", "a-1", "a-2")
    api.create(last)
    see.waits(
        "b-0",
        "0/1 nodes are available: 1 Insufficient nvidia.com/gpu. "
        "PodGroup default/b: 1 of 3 fit: Insufficient nvidia.com/gpu. "
        "Evicting pods of lower priority would not make room.",
    )

    for n in range(3):
        kubelets.finish(f"a-{n}")
    assert [see.node_of(f"b-{n}") for n in range(3)] == ["n1"] * 3


def test_the_crd_can_come_and_go_without_a_restart(api, tenure, see, request):
    def remove_crd():
        api.delete(*CRD)
        eventually(lambda: not api.get(*CRD) and "PodGroup" not in api.discover(), PATIENCE)

    request.addfinalizer(lambda: api.get(*CRD) or api.create(pod_group_crd()))
    no_group = "0/1 nodes are available: PodGroup default/g does not exist.", "WaitingForPodGroup"
    remove_crd()
    scheduler = tenure()
    api.create(node("n1"), pod("before"), member("g", 0), member("g", 1))
    assert see.node_of("before") == "n1"
    see.waits("g-0", *no_group)

    api.create(pod_group_crd(), pod_group("g", 2))
    until_bound(api, "before", "g-0", "g-1")

    api.create(member("g", 2, cpu=100))
    see.event("g-2", "FailedScheduling")
    remove_crd()
    see.told("g-2", *no_group)
    api.create(pod("after"))
    assert see.node_of("after") == "n1"
    eventually(scheduler.ready)


def test_configs_for_upstreams_coscheduling_work(api, tenure, see):
    on = {"enabled": [{"name": "Coscheduling"}]}
    sort = {"queueSort": on | {"disabled": [{"name": "*"}]}}
    args = {"permitWaitingTimeSeconds": 10, "podGroupBackoffSeconds": 1}
    styles = {
        "newer": sort | {"multiPoint": on},
        "older": sort | dict.fromkeys(("preFilter", "postFilter", "permit", "reserve"), on),
    }
    settings = [{"name": "Coscheduling", "args": args}]
    profiles = [
        {"schedulerName": name, "plugins": plugins, "pluginConfig": settings}
        for name, plugins in styles.items()
    ]
    api.create(node("n1", cpu=1))
    for name in styles:
        api.create(*gang(name, 2, cpu=1, scheduler=name))
    tenure({"profiles": profiles})
    for name in styles:
        see.event(f"{name}-0", "FailedScheduling")
    never(lambda: bound(api), A_WHILE)

    api.create(node("n2", cpu=3))
    until_bound(api, "newer-0", "newer-1", "older-0", "older-1")


def test_the_example_job_runs_as_a_gang_to_its_end(api, control_plane, kubelets, tenure):
    api.create(node("n1", cpu=2))
    tenure()
    control_plane.kubectl("apply", "--filename", EXAMPLE)
    eventually(lambda: len(api.list("Pod")) == 3, PATIENCE)
    status(api, "training", phase="Pending")
    never(lambda: bound(api), A_WHILE)

    api.create(node("n2", cpu=1))
    started = status(api, "training", phase="Running", running=3)["scheduleStartTime"]
    first, *others = bound(api)
    kubelets.finish(first)
    status(api, "training", phase="Running", running=2, succeeded=1)
    for name in others:
        kubelets.finish(name)

    status(api, "training", phase="Finished", running=0, succeeded=3, scheduleStartTime=started)
    eventually(lambda: api.get("Job", "training")["status"].get("succeeded") == 3, PATIENCE)
    heading, row = (line.split() for line in control_plane.kubectl("get", "pg").splitlines())
    assert heading[:6] == ["NAME", "PHASE", "MINMEMBER", "RUNNING", "SUCCEEDED", "FAILED"]
    assert heading[6:] == ["CAUSE", "STARTS-BY", "AGE"]
    assert row[:-1] == ["training", "Finished", "3", "0", "3", "0"]


def test_neither_a_replacement_nor_a_restart_renews_the_toleration(api, tenure, see):
    century, start = 100 * 365 * 86400, "2001-01-01T00:00:00Z"
    api.create(priority_class("batch", 10, minimum=1000, seconds=century))
    api.create(priority_class("urgent", 100), node("n1", cpu=2))
    api.create(*gang("g", 2, cpu=1, node="n1", priority_class="batch"))
    since = {"type": "PodScheduled", "status": "True", "lastTransitionTime": start}
    for name in ("g-0", "g-1"):
        api.patch("Pod", name, {"status": {"conditions": [since]}}, subresource="status")
    scheduler = tenure()
    status(api, "g", scheduleStartTime=start)

    # In the end no pod is left that shows when the gang started.
    for n in range(2):
        api.delete("Pod", f"g-{n}", grace=0)
        api.create(member("g", n + 2, cpu=1, priority_class="batch"))
        see.node_of(f"g-{n + 2}")
    scheduler.stop()
    api.create(pod("urgent", cpu=1, priority_class="urgent"))
    tenure()

    note = see.event("urgent", "FailedScheduling")["note"]
    assert "is protected by PriorityClass batch until 2100-12-08T00:00:00Z. It starts by" in note
    never(see.evicted, A_WHILE)
    status(api, "g", scheduleStartTime=start)


def test_a_running_gang_gives_up_its_surplus_and_then_goes_whole(api, tenure, see):
    api.create(priority_class("urgent", 100), pod_group("g", 2))
    for n in range(3):
        api.create(node(f"n{n}", cpu=1), member("g", n, cpu=1, node=f"n{n}"))
    tenure()

    api.create(pod("first", cpu=1, priority_class="urgent"))
    (surplus,) = eventually(see.evicted, PATIENCE)
    see.evicts(surplus)

    api.create(pod("second", cpu=1, priority_class="urgent"))
    see.evicts("g-0", "g-1", "g-2")
    status(api, "g", phase="Pending", scheduleStartTime=None)


def test_a_gang_half_bound_by_a_refused_binding_says_so_and_keeps_its_room(api, tenure, see):
    api.create(node("n1", cpu=2), *gang("g", 2, cpu=1))
    with refusing(api, "g-1", "POST", "binding", dry_runs=False):
        scheduler = tenure({"podMaxBackoffSeconds": 1})
        status(api, "g", phase="Unknown", scheduleStartTime=None)
        eventually(lambda: gangs(scheduler) == (1, 1))

        api.create(pod("peer", cpu=1))
        see.event("peer", "FailedScheduling")
        never(lambda: bound(api) != ["g-0"])

    until_bound(api, "g-0", "g-1")
    status(api, "g", phase="Scheduling")
    eventually(lambda: gangs(scheduler) == (0, 0))


def test_a_denied_binding_evicts_nobody_and_binds_no_other_member(api, tenure, see):
    api.create(priority_class("high", 100), *gang("g", 4, cpu=1, priority_class="high"))
    api.create(node("n1", cpu=4), *(pod(f"low-{n}", cpu=1, node="n1") for n in range(4)))
    with refusing(api, "g-2", "POST", "binding"):
        tenure({"podMaxBackoffSeconds": 1})
        why = "a dry run of binding pod default/g-2 to node n1 was answered"
        eventually(lambda: any(why in each["note"] for each in api.events("g-0")), PATIENCE)
        never(lambda: see.evicted() or see.nomination("g-0"), 2)

        for n in range(4):
            api.delete("Pod", f"low-{n}", grace=0)
        never(lambda: bound(api), 2)

    until_bound(api, *(f"g-{n}" for n in range(4)))


def test_a_gang_that_stays_half_bound_gives_its_room_back(api, kubelets, tenure, see):
    api.create(node("n1", cpu=4), pod_group("g", 4, scheduleTimeoutSeconds=2))
    api.create(*(member("g", n, cpu=1) for n in range(4)))
    with refusing(api, "g-3", "POST", "binding", dry_runs=False):
        tenure()
        see.event("g-3", "FailedScheduling")
        api.create(pod("other", cpu=4))
        until_bound(api, "other")

        why = "PodGroup default/g timed out with 3 of 4 members bound"
        note = see.event("g", "GangTimedOut")["note"]
        assert note.startswith(why)
        assert "ValidatingAdmissionPolicy 'g-3'" in note
        assert why in see.event("g-0", "Preempted")["note"]


def test_a_job_that_is_run_again_is_a_new_gang(api, control_plane, kubelets, tenure, see):
    api.create(node("n1", cpu=3))
    tenure()
    control_plane.kubectl("apply", "--filename", EXAMPLE)
    status(api, "training", phase="Running")
    for name in (earlier := bound(api)):
        kubelets.finish(name)
    status(api, "training", phase="Finished")

    api.create(pod("service", cpu=2, node="n1"))
    template = api.get("Job", "training")["spec"]["template"]
    template["metadata"]["labels"] = member("training", 0)["metadata"]["labels"]
    spec = {"completions": 3, "parallelism": 3, "template": template}
    api.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "b"}, "spec": spec})
    status(api, "training", phase="Pending", succeeded=0, scheduleStartTime=None)
    eventually(lambda: len(api.list("Pod")) == 7, PATIENCE)
    never(lambda: bound(api) != ["service", *earlier], A_WHILE)

    api.delete("Pod", "service", grace=0)
    status(api, "training", phase="Running", running=3, succeeded=0)


def test_doctor_names_an_empty_group_and_counts_protection_from_a_gangs_start(api, command):
    api.create(priority_class("batch", 10, minimum=1000, seconds=600), priority_class("high", 100))
    api.create(node("n1"), pod_group("empty", 2), *gang("g", 1, node="n1", priority_class="batch"))
    api.create(pod("web", node="n1", priority_class="high", scheduler="default-scheduler"))
    text = command("doctor")[1]
    assert "warning  No pod has joined the PodGroup default/empty." in text
    assert "PodGroup default/g" not in text
    assert "default-scheduler can evict protected pods on n1" in text

    started = {"status": {"scheduleStartTime": "2001-01-01T00:00:00Z"}}
    api.patch("PodGroup", "g", started, subresource="status")
    assert "can evict protected pods" not in command("doctor")[1]


@pytest.mark.full
def test_a_group_that_nobody_joins_gets_an_event(api, tenure, see):
    tenure()
    api.create(pod_group("empty", 2))
    assert see.event("empty", "NoMembers")["note"].startswith("No pod has joined this PodGroup.")


def test_a_gang_half_bound_by_a_kill_is_completed_before_older_work(api, proxy, tenure, see):
    alone = {"leaderElection": {"leaderElect": False}}
    api.create(node("n1", cpu=2), pod("elder", cpu=1, schedulingGates=[{"name": "later"}]))
    api.create(*gang("g", 2, cpu=1))
    unsent = proxy.hold("POST", "/g-1/binding$", times=None, when=lambda each: not each.dry_run)
    killed = tenure(alone, kubeconfig=proxy.kubeconfig)
    see.node_of("g-0")
    killed.kill()
    unsent.discard()
    api.create(pod("standing", cpu=1, node="n1"))
    api.patch("Pod", "elder", {"spec": {"schedulingGates": None}})

    scheduler = tenure(alone)
    status(api, "g", phase="Unknown")
    see.event("elder", "FailedScheduling")
    assert gangs(scheduler) == (1, 1)

    api.delete("Pod", "standing", grace=0)
    until_bound(api, "g-0", "g-1")
    eventually(lambda: gangs(scheduler) == (0, 0))
