"""`make demo`: an urgent pod waits out a toleration, and a large job gets its promised start."""

import json
import re
import subprocess
import time
from datetime import datetime

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tests.builders import batch, node, pod, priority_class
from tests.rig import ControlPlane, Kubelets, Tenure, eventually
from tests.rig.process import environment
from tests.rig.schedulers import TENURE

TOLERATION_SECONDS = 15
DEADLINE_SECONDS = 20
BATCH = ["batch-1", "batch-2", "batch-3", "batch-4"]

console = Console(highlight=False)


def say(text):
    console.print(f"\n[dim]{time.strftime('%H:%M:%SZ', time.gmtime())}[/] [bold]{text}")


def show(renderable):
    console.print(Padding(renderable, (0, 0, 0, 10), expand=False))


def show_pods(api):
    table = Table("POD", "CLASS", "NODE", box=None, pad_edge=False, header_style="dim")
    for each in api.list("Pod"):
        place = each["spec"].get("nodeName")
        row = each["metadata"]["name"], each["spec"]["priorityClassName"], place or "pending"
        table.add_row(*row, style="green" if place else "yellow")
    show(table)


def show_metric(tenure, name, at_least, **labels):
    eventually(lambda: tenure.metric(name, **labels) >= at_least)
    selector = "".join(f'{{{label}="{value}"}}' for label, value in labels.items())
    show(f"[cyan]{name}{selector}[/] {tenure.metric(name, **labels):g}")


def batch_pods_bind(api):
    say("Two nodes have 4 CPUs each. Four batch pods of 2 CPUs fill them.")
    show(f"Their PriorityClass promises each {TOLERATION_SECONDS} s against priorities below 1000.")
    api.create(*(pod(name, cpu=2, priority_class="batch") for name in BATCH))
    eventually(lambda: all(map(api.node_of, BATCH)))
    show_pods(api)


def urgent_pod_waits(api, tenure):
    say("An urgent pod of priority 100 arrives. It waits, and its status says until when.")
    api.create(pod("urgent", cpu=2, priority_class="urgent"))
    message = eventually(lambda: api.condition("urgent", "PodScheduled")).get("message", "")
    until = re.search(r"until (\S+Z)", message)
    assert until, f"the urgent pod's status names no time: {message!r}"
    show(Text(message, "yellow"))
    show_metric(tenure, "scheduler_pending_pods", 1, queue="unschedulable")
    show_metric(tenure, "tenure_toleration_blocked_pods", 1)
    return datetime.fromisoformat(until[1]).timestamp()


def toleration_ends(api, end):
    with console.status("") as status:
        while (left := end - time.time()) > 0:
            status.update(f"The batch pods are safe for another {left:.0f} s")
            staying = [each for each in api.list("Pod") if is_staying_batch_pod(each)]
            assert len(staying) == len(BATCH) or time.time() >= end, "a protected pod was evicted"
            time.sleep(min(left, 0.2))
    say("The toleration ends. tenure wakes, and evicts the pod that loses the least work.")
    event = eventually(lambda: api.list("Event", fieldSelector="reason=Preempted"))[0]
    show(Text(f"{event['regarding']['name']}: {event['note']}", "red"))


def is_staying_batch_pod(manifest):
    metadata = manifest["metadata"]
    return metadata["name"] in BATCH and "deletionTimestamp" not in metadata


def urgent_pod_binds(api):
    eventually(lambda: api.node_of("urgent"))
    say("The urgent pod takes its place.")
    show_pods(api)
    assert len(api.list("Pod")) == len(BATCH), "there was not exactly one victim"


def metrics_show_it(tenure):
    say("The metrics show it, under kube-scheduler's names.")
    show_metric(tenure, "scheduler_schedule_attempts_total", len(BATCH) + 1, result="scheduled")
    show_metric(tenure, "scheduler_preemption_attempts_total", 1)
    show_metric(tenure, "scheduler_preemption_victims_sum", 1)


def stored_hold(api, name):
    annotations = api.get("Pod", name)["metadata"].get("annotations", {})
    return json.loads(annotations.get("tenure/hold", "null"))


def large_job_is_promised_a_start(api):
    say(f"A node with 8 GPUs joins. A job takes 4, for at most {DEADLINE_SECONDS} s.")
    api.create(node("gpu", gpu=8), pod("running", gpu=4, **batch(DEADLINE_SECONDS)))
    eventually(lambda: api.node_of("running"))
    say("A large job needs all 8. It is promised a start, from that activeDeadlineSeconds.")
    api.create(pod("large", gpu=8, **batch(3600)))
    hold = eventually(lambda: stored_hold(api, "large"))
    show(Text(api.condition("large", "PodScheduled")["message"], "yellow"))
    return hold["startsBy"]


def short_job_is_backfilled(api, plane):
    say("Two jobs of 2 GPUs follow. The one of 5 s will be gone in time, and the one of 1 h not.")
    # Creation times are in whole seconds.
    time.sleep(1)
    api.create(pod("long", gpu=2, **batch(3600)), pod("short", gpu=2, **batch(5)))
    eventually(lambda: api.node_of("short") and api.condition("long", "PodScheduled"))
    assert not api.node_of("long"), "the long job took held room"
    show("[green]short is backfilled on gpu.[/] [cyan]tenure queue -A[/] shows the others:")
    command = [TENURE, "queue", "-A", "--kubeconfig", plane.kubeconfig]
    table = subprocess.check_output(command, env=environment(), text=True)
    console.print(Text(table.rstrip()), soft_wrap=True)


def promise_is_kept(api, promised):
    with console.status("The first job runs to its deadline"):
        eventually(lambda: api.node_of("large"), 3 * DEADLINE_SECONDS)
    started = api.condition("large", "PodScheduled")["lastTransitionTime"]
    assert started <= promised, f"the large job started at {started}, after {promised}"
    say(f"The promise is kept: the large job started at {started}, and was promised {promised}.")


def main():
    say("Starting a real etcd and kube-apiserver on loopback, and tenure.")
    with ControlPlane() as plane, Kubelets(api := plane.api), Tenure(plane) as tenure:
        api.create(
            node("n1", cpu=4),
            node("n2", cpu=4),
            priority_class("batch", 10, minimum=1000, seconds=TOLERATION_SECONDS),
            priority_class("urgent", 100),
        )
        tenure.wait_until_ready()
        try:
            batch_pods_bind(api)
            end = urgent_pod_waits(api, tenure)
            toleration_ends(api, end)
            urgent_pod_binds(api)
            metrics_show_it(tenure)
            promised = large_job_is_promised_a_start(api)
            short_job_is_backfilled(api, plane)
            promise_is_kept(api, promised)
        except AssertionError as error:
            raise SystemExit(f"\nThe demo failed: {error}\n\n{tenure.output}") from None
    console.print("\nNothing is left running. [cyan]make sandbox[/] keeps such a cluster up.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        raise SystemExit(130) from None
