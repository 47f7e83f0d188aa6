import time
from dataclasses import replace

import pytest

from scheduler.kube.watch import Watch
from scheduler.objects.groups.pod_group import POD_GROUPS
from scheduler.objects.node import NODES
from scheduler.objects.pod import PODS
from tests.builders import container, gang, node, pod
from tests.rig import ControlPlane, Proxy, eventually, never
from tests.rig.chart import pod_group_crd


class Mirror:
    """A store, and the watch that fills it."""

    def __init__(self, wire, client, kind, **options):
        self.objects, self.restarts, self.times_fresh = {}, [], 0
        self.watch = Watch(client, kind, self, self.restarts.append, self._count, **options)
        wire.start(self.watch.run())

    def _count(self):
        self.times_fresh += 1

    def keys(self, kind):
        return self.objects

    def observe(self, kind, key, value):
        if value is None:
            self.objects.pop(key, None)
        elif key == "unwelcome":
            raise RuntimeError("a bug in the store")
        else:
            self.objects[key] = value

    def shows(self, *names):
        def check():
            assert sorted(each.name for each in list(self.objects.values())) == list(names)
            return self.watch.fresh

        return eventually(check)


@pytest.fixture
def mirror(wire, client):
    return lambda kind, **options: Mirror(wire, client, kind, **options)


def test_it_lists_in_pages_and_then_follows_changes(mirror, api, proxy):
    api.create(pod("a"), pod("b"), pod("c"))
    pods = mirror(PODS, page_size=2)
    pods.shows("a", "b", "c")

    api.create(pod("d"))
    api.delete("Pod", "a")
    api.patch("Pod", "b", {"status": {"phase": "Succeeded"}}, subresource="status")

    pods.shows("b", "c", "d")
    assert [request.verb for request in proxy.requests] == ["GET", "GET", "WATCH"]
    assert (pods.restarts, pods.times_fresh) == ([], 1)


def test_routine_timeouts_leave_quiet_and_busy_kinds_fresh(mirror, api, proxy):
    nodes, pods = mirror(NODES, timeout=1), mirror(PODS, timeout=1)
    nodes.shows()
    api.create(pod("busy"))

    while len(proxy.seen("WATCH", "nodes")) < 4:
        api.patch("Pod", "busy", {"metadata": {"labels": {"at": str(time.time())}}})
        time.sleep(0.1)

    assert (nodes.restarts, nodes.times_fresh, pods.restarts, pods.times_fresh) == ([], 1, [], 1)
    assert len(proxy.seen("GET")) == 2


def test_it_resumes_after_a_cut_and_after_silence(mirror, api, proxy):
    nodes = mirror(NODES, timeout=1)
    nodes.shows()

    with proxy.gap():
        api.create(node("n1"))
        eventually(lambda: not nodes.watch.fresh)
    nodes.shows("n1")
    proxy.silence_watches()
    api.create(node("n2"))
    nodes.shows("n1", "n2")

    assert (nodes.restarts, nodes.times_fresh) == (["disconnected", "silent"], 3)
    assert len(proxy.seen("GET")) == 1


def test_huge_lines_and_split_characters_arrive_whole(mirror, api, proxy):
    pods = mirror(PODS)
    pods.shows()
    proxy.split_characters()

    api.create(pod("huge", containers=[container(args=["<" * 1_400_000])]))
    api.create(pod("wide", containers=[container(image="é漢🙂")]))

    pods.shows("huge", "wide")
    assert {each.spec.images for each in pods.objects.values()} == {("pause",), ("é漢🙂",)}
    assert pods.restarts == []


def test_no_object_stops_the_watch(mirror, api):
    def parse(raw):
        meta, value = NODES.parse(raw)
        if fault := meta.labels.get("fault"):
            raise {"data": ValueError, "bug": KeyError}[fault]
        return meta, value

    api.create(node("kept"), node("salvaged", labels={"fault": "data"}), node("unwelcome"))
    nodes = mirror(replace(NODES, parse=parse))
    nodes.shows("kept", "salvaged")
    api.patch("Node", "kept", {"metadata": {"labels": {"fault": "bug"}}})
    api.create(node("later"))

    nodes.shows("kept", "later", "salvaged")
    assert nodes.objects["salvaged"].allocatable == {}
    assert nodes.restarts == []


def test_it_waits_as_long_as_the_server_asks(mirror, proxy):
    proxy.answer("WATCH", "nodes", 429, retry_after=1)
    nodes = mirror(NODES)

    eventually(lambda: nodes.restarts == ["error"])
    never(lambda: nodes.watch.fresh, seconds=0.6)
    nodes.shows()
    assert [request.verb for request in proxy.requests] == ["GET", "WATCH", "WATCH"]


def test_it_follows_a_kind_from_one_version_to_the_next(mirror, api, proxy):
    def serve(version):
        every = [old | {"served": version == "old"}, new | {"served": version == "new"}]
        api.patch(crd["kind"], crd["metadata"]["name"], {"spec": {"versions": every}})

    crd = pod_group_crd()
    (old,) = crd["spec"]["versions"]
    new = old | {"name": "v1", "storage": False}
    kind = replace(POD_GROUPS, api_version=f"{POD_GROUPS.group}/v1", earlier=(POD_GROUPS,))
    api.create(crd, gang("g", 1)[0])
    groups = mirror(kind, timeout=1)
    eventually(lambda: list(groups.objects) == ["default/g"])

    # Neither an error nor the move may pass for the absence of the kind.
    groups.observe = lambda kind, key, value: value or dropped.append(key)
    dropped, failure = [], proxy.answer("GET", "/v1/podgroups", 503)
    serve("new")

    eventually(lambda: proxy.seen("WATCH", "/v1/podgroups") and groups.watch.fresh)
    assert (len(failure.caught), dropped) == (1, [])


def test_large_objects_leave_the_loop_a_turn_after_each(mirror, api, wire):
    api.create(*(pod(name, containers=[container(args=["x" * 600_000])]) for name in "abc"))
    order = []

    def parse(raw):
        order.append("object")
        wire.loop.call_soon(order.append, "turn")
        return PODS.parse(raw)

    mirror(replace(PODS, parse=parse)).shows("a", "b", "c")
    assert order == ["object", "turn"] * 3


def test_a_missing_permission_is_named_and_not_hammered(control_plane, api, wire):
    path = api.path("ServiceAccount", "default", subresource="token")
    token = api.request("POST", path, {"spec": {}})["status"]["token"]
    nodes = Mirror(wire, wire.client(control_plane.kubeconfig_for(token=token)), NODES)

    eventually(lambda: nodes.restarts)
    never(lambda: nodes.watch.fresh or len(nodes.restarts) > 7, seconds=0.5)
    assert nodes.watch.problem == (
        "cannot follow nodes: nodes is forbidden: "
        'User "system:serviceaccount:default:default" cannot list resource "nodes" '
        'in API group "" at the cluster scope; grant list and watch on nodes'
    )


def test_when_history_is_lost_it_lists_again_and_drops_what_has_gone(wire):
    with ControlPlane() as plane, Proxy(plane) as proxy:
        api, client = plane.api, wire.client(proxy.kubeconfig)
        api.create(node("n1"), node("n2"), pod("moved", node="n1"), pod("gone", node="n1"))
        pods = Mirror(wire, client, PODS)
        pods.shows("gone", "moved")
        first_page = proxy.hold("GET", "nodes")
        nodes = Mirror(wire, client, NODES, page_size=1)
        first_page.wait()
        second_page = proxy.hold("GET", "nodes")
        first_page.release()
        second_page.wait()

        with proxy.gap():
            api.delete("Node", "n1")
            api.delete("Pod", "gone", grace=0)
            api.delete("Pod", "moved", grace=0)
            api.create(pod("moved", node="n2"))
            plane.compact_etcd()
            plane.restart_apiserver()
        second_page.release()

        nodes.shows("n2")
        pods.shows("moved")
        assert [each.node_name for each in pods.objects.values()] == ["n2"]
        assert "expired" in nodes.restarts
        assert "expired" in pods.restarts
        # The expired watch opened with 200, and was not mistaken for a live one.
        assert pods.times_fresh == 2
