import asyncio
import json

import pytest

from scheduler import Simulation
from tests.builders import gang, node, pod, priority_class
from tests.rig.chart import pod_group_crd
from tests.simulation.commands import fates


def test_it_predicts_what_tenure_then_does(api, control_plane, command, tenure, kubelets, see):
    api.create(pod_group_crd(), priority_class("high", 9), node("gpu", cpu=1, gpu=1))
    api.create(node("a"), node("b", cpu=6), pod("old", gpu=1, node="gpu"))
    api.create(pod("urgent", gpu=1, priority_class="high"), *gang("g", 2, cpu=4))
    api.create(pod("small", cpu=2), pod("huge", cpu=9))
    before = api.list("Pod")

    async def in_a_notebook():
        return Simulation.from_cluster(kubeconfig=control_plane.kubeconfig).schedule()

    outcome = asyncio.run(in_a_notebook())
    code, text = command("simulate", "--live", "-o", "json", "--fail-on-pending")
    predicted = {"urgent": "gpu", "g-0": "b", "g-1": "a", "small": "b"}

    assert (code, fates(json.loads(text))) == (3, predicted | {"huge": None})
    assert outcome.placed == {f"default/{name}": where for name, where in predicted.items()}
    assert outcome.evicted == {"default/old": "default/urgent"}
    assert [x["spec"] for x in api.list("Pod")] == [x["spec"] for x in before]

    tenure()

    assert {name: see.node_of(name) for name in predicted} == predicted
    assert api.get("Pod", "old") is None
    see.told("huge", outcome.pending["default/huge"])


def test_the_library_names_the_permissions_that_it_lacks(api, control_plane):
    token = control_plane.kubectl("create", "token", "default").strip()
    with pytest.raises(PermissionError, match=r"list nodes.*list pods in all namespaces"):
        Simulation.from_cluster(kubeconfig=control_plane.kubeconfig_for(token=token))
