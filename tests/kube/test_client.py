import json
import time

from scheduler.kube.client import NOT_SENT, Reply, quote
from tests.builders import node

NODES = "/api/v1/nodes"


def test_replies_carry_the_body_or_the_reason_and_are_counted(client, wire, proxy):
    created = wire.run(client.request("POST", f"{NODES}?fieldManager=me", node("n1"), timeout=3))
    again = wire.run(client.request("POST", NODES, node("n1")))
    odd = wire.run(client.request("GET", f"{NODES}/{quote('a?b #')}"))
    plain = wire.run(client.request("GET", "/apis/example.com/v1/things"))

    assert (created.ok, json.loads(created.body)["metadata"]["name"]) == (True, "n1")
    assert proxy.requests[0].query == {"fieldManager": "me", "timeout": "3.000s"}
    assert (again.ok, again.message) == (False, 'nodes "n1" already exists')
    assert odd.message == 'nodes "a?b #" not found'
    assert plain.message == "404 page not found"
    assert wire.replies == [("POST", 201), ("POST", 409), ("GET", 404), ("GET", 404)]


def test_a_request_is_made_once_whatever_becomes_of_it(client, wire, proxy, api):
    api.create(node("n1"))
    proxy.answer("GET", NODES, 429, retry_after=2)
    proxy.drop_reply("DELETE", NODES)
    proxy.hold("POST", NODES)

    throttled = wire.run(client.request("GET", NODES))
    lost = wire.run(client.request("DELETE", f"{NODES}/n1"))
    started = time.monotonic()
    late = wire.run(client.request("POST", NODES, node("n2"), timeout=0.2))

    assert 0.25 < time.monotonic() - started < 2
    assert (throttled.status, throttled.retry_after) == (429, 2)
    assert (lost.status, api.get("Node", "n1")) == (0, None)
    assert late == Reply(0, "the API server did not answer in time")
    assert [request.verb for request in proxy.requests] == ["GET", "DELETE", "POST"]


def test_the_rate_limit_allows_a_burst_and_spares_uncapped_requests(control_plane, wire):
    client = wire.client(control_plane.kubeconfig, qps=1, burst=3)
    started = time.monotonic()
    capped = [wire.start(client.request("GET", "/version")) for _ in range(4)]

    assert wire.run(client.request("GET", "/version", capped=False)).ok
    assert [each.result().status for each in capped[:3]] == [200, 200, 200]
    assert not capped[3].done()
    assert capped[3].result().ok
    assert time.monotonic() - started > 0.95


def test_a_closed_gate_stops_only_capped_writes(wire, proxy):
    # It closes while the first request connects.
    answers = iter([True])
    client = wire.client(proxy.kubeconfig, gate=lambda: next(answers, False))

    assert wire.run(client.request("POST", NODES, node("n1"))).status == NOT_SENT
    assert wire.run(client.request("POST", NODES, node("n1"))).status == NOT_SENT
    assert proxy.requests == []
    assert wire.run(client.request("GET", NODES)).status == 200
    assert wire.run(client.request("POST", NODES, node("n1"), capped=False)).status == 201
    assert wire.replies == [("GET", 200), ("POST", 201)]


def test_a_read_only_client_sends_no_write_however_it_is_asked(wire, proxy):
    client = wire.client(proxy.kubeconfig, read_only=True)

    assert wire.run(client.request("POST", NODES, node("n1"), capped=False)).status == NOT_SENT
    assert wire.run(client.request("DELETE", f"{NODES}/n1")).status == NOT_SENT
    assert wire.run(client.request("GET", NODES)).ok
    assert [request.verb for request in proxy.requests] == ["GET"]
