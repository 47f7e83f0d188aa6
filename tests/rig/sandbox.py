"""`make sandbox`: a local cluster with tenure, to try with kubectl."""

import shlex
import time
from contextlib import suppress

from rich.console import Console

from tests.builders import node, priority_class
from tests.rig import ControlPlane, Kubelets, Tenure, binary
from tests.rig.chart import pod_group_crd, quota_crd
from tests.rig.schedulers import TENURE

CLUSTER = [
    node("n1", cpu=4, labels={"topology.kubernetes.io/zone": "a"}),
    node("n2", cpu=4, labels={"topology.kubernetes.io/zone": "b"}),
    node("gpu1", cpu=8, gpu=2, labels={"topology.kubernetes.io/zone": "a"}),
    priority_class("batch", 10, minimum=1000, seconds=60),
    priority_class("urgent", 100),
    priority_class("critical", 1000),
]

WELCOME = """
[bold]The sandbox is up.[/] In another terminal:

  [cyan]export KUBECONFIG={kubeconfig} PATH={programs}:"$PATH"[/]
  kubectl run hello --image=pause --overrides='{{"spec": {{"schedulerName": "tenure"}}}}'
  kubectl get pods --output=wide
  tenure explain hello

[bold]Nodes[/]     n1 and n2 have 4 CPUs; gpu1 has 8, and 2 GPUs. Pods only pretend to run.
[bold]Classes[/]   A batch pod withstands urgent pods for 60 s, and yields to critical ones at once.
[bold]Metrics[/]   http://{address}/metrics
[bold]Log[/]       {log}

Ctrl-C removes it all."""


def programs(folder):
    """A folder with kubectl, helm and tenure, and nothing else that could hide the user's own."""
    folder.mkdir()
    for path in (binary("kubectl"), binary("helm"), TENURE, TENURE.with_name("kubectl-tenure")):
        (folder / path.name).symlink_to(path)
    return folder


def main():
    console = Console(highlight=False, soft_wrap=True)
    console.print("Starting etcd, the API server, the controller manager and tenure...")
    with ControlPlane(controllers=True) as plane, Kubelets(plane.api), Tenure(plane) as tenure:
        plane.api.create(pod_group_crd(), quota_crd(), *CLUSTER)
        tenure.wait_until_ready()
        console.print(
            WELCOME.format(
                kubeconfig=shlex.quote(str(plane.kubeconfig)),
                programs=shlex.quote(str(programs(plane.folder / "bin"))),
                address=tenure.address,
                log=tenure.log,
            )
        )
        while tenure.running:
            time.sleep(0.5)
        raise SystemExit(f"tenure has exited:\n{tenure.output[-4000:]}")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
