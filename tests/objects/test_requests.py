import json

import pytest

from scheduler.objects.pod import PODS
from scheduler.objects.quantity import SATURATED, amount, nanos
from tests.builders import container, pod, sidecar


def requests(manifest):
    return PODS.decode(json.dumps(manifest).encode()).value.requests


@pytest.mark.parametrize(
    ("resource", "text", "value"),
    [
        ("cpu", "100m", 100),
        ("cpu", "1n", 1),
        ("cpu", "5.", 5000),
        ("cpu", "1e-3", 1),
        ("memory", "+001Gi", 2**30),
        ("memory", "1181116006400m", 1181116007),
        ("memory", "1E3", 1000),
        ("memory", "1k", 1000),
        ("memory", "1E", SATURATED),
        ("memory", "9223372036854775808", SATURATED),
        ("memory", "1e2000000000", SATURATED),
        ("memory", "1e-2000000000", 1),
    ],
)
def test_a_quantity_is_read_exactly_and_rounded_up(resource, text, value):
    assert amount(resource, nanos(text)) == value


@pytest.mark.parametrize("text", ["", "1K", "1 Gi", "1e", "1_000", "NaN", "1e3Gi", "1\n"])
def test_what_the_server_refuses_is_no_quantity(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        nanos(text)


@pytest.mark.parametrize(("order", "cpu"), [(1, 3250), (-1, 2250)])
def test_an_init_container_runs_beside_the_sidecars_before_it(order, cpu):
    init = [sidecar(cpu=1), container("init", cpu=2)][::order]
    manifest = pod("p", cpu="500m", initContainers=init, overhead={"cpu": "250m"})
    assert requests(manifest).amounts == {"cpu": cpu, "pods": 1}


def test_a_sum_is_rounded_once():
    halves = [container(name, memory="500m") for name in "ab"]
    assert requests(pod("p", containers=halves)).amounts["memory"] == 1


def test_pod_level_requests_replace_the_containers():
    manifest = pod("p", cpu=1, memory="1Ki", gpu=1, resources={"requests": {"cpu": "3"}})
    assert requests(manifest).amounts == {
        "cpu": 3000,
        "memory": 1024,
        "nvidia.com/gpu": 1,
        "pods": 1,
    }


@pytest.mark.parametrize(
    ("wanted", "granted", "reason", "cpu"),
    [(1, 2, "", 2000), (4, 2, "Deferred", 4000), (4, 2, "Infeasible", 2000), (1, 3, "", 3000)],
)
def test_a_pod_in_a_resize_holds_the_most_that_it_may_have(wanted, granted, reason, cpu):
    actual = {"resources": {"requests": {"cpu": "2"}}, "allocatedResources": {"cpu": str(granted)}}
    status = {
        "containerStatuses": [{"name": "main"} | actual],
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
    }
    assert requests(pod("p", cpu=wanted) | {"status": status}).amounts["cpu"] == cpu


def test_scoring_assumes_a_request_where_there_is_none_but_not_where_it_is_zero():
    both = [container("none"), container("zero", cpu=0, memory=0)]
    assert requests(pod("p", containers=both)).scored_arriving == {
        "cpu": 100,
        "memory": 200 * 2**20,
    }
