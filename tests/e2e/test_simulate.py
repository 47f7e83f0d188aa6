import asyncio
import json

import pytest

from scheduler import Simulation
from tests.builders import gang, node, pod, priority_class
from tests.manifests.reader import run, simulate
from tests.rig import eventually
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


def test_an_eviction_that_rests_on_what_the_user_may_not_list_does_not_pass(api, control_plane):
    kubectl = control_plane.kubectl
    api.create(
        node("a"), priority_class("batch", 1, minimum=99, seconds=600), priority_class("high", 9)
    )
    api.create(pod("old", cpu=4, node="a", priority_class="batch"))
    api.create(pod("urgent", cpu=4, priority_class="high"))
    kubectl("create", "clusterrole", "least", "--verb=list", "--resource=nodes,pods")
    grant = ("--clusterrole=least", "--serviceaccount=default:default")
    kubectl("create", "clusterrolebinding", "least", *grant)
    guest = control_plane.kubeconfig_for(token=kubectl("create", "token", "default").strip())
    eventually(lambda: run("snapshot", "--kubeconfig", guest).exit_code == 0)

    def verdict(*args, stdin=None):
        found = simulate(*args, "--fail-on-pending", stdin=stdin)
        return (
            found["placed"],
            [(x["kind"], x["name"]) for x in found["assumptions"]],
            found["status"],
        )

    missing = [("PodDisruptionBudget", ""), ("PriorityClass", "batch")]
    config = ("KubeSchedulerConfiguration", "tenure")
    assert verdict("--live", "--kubeconfig", guest) == ({"urgent": "a"}, [config, *missing], 3)
    for form in ("json", "yaml"):
        snapshot = run("snapshot", "--kubeconfig", guest, "-o", form).stdout
        assert verdict("-", stdin=snapshot) == ({"urgent": "a"}, missing, 3)
    outcome = Simulation.from_cluster(kubeconfig=guest).schedule()
    assert [(x.kind, x.name) for x in outcome.assumptions] == missing

    # Whoever may list the classes knows that this one protects nobody any more.
    kubectl("delete", "priorityclass", "batch")
    assert verdict("--live", "--kubeconfig", control_plane.kubeconfig) == ({"urgent": "a"}, [], 0)


def test_the_library_names_the_permissions_that_it_lacks(api, control_plane):
    token = control_plane.kubectl("create", "token", "default").strip()
    with pytest.raises(PermissionError, match=r"list nodes.*list pods in all namespaces"):
        Simulation.from_cluster(kubeconfig=control_plane.kubeconfig_for(token=token))
