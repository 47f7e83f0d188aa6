"""Which pod a name on the command line means."""

from collections.abc import Callable, Iterable

from scheduler.objects.pod import Pod
from scheduler.queue.jobs import job_name


def pod_key(name: str, namespace: str) -> str:
    name = name.removeprefix("pod/").removeprefix("pods/")
    return name if "/" in name else f"{namespace}/{name}"


def first_of_job(
    pods: Iterable[Pod], name: str, namespace: str, rank: Callable[[Pod], object]
) -> Pod | None:
    """For `KIND/NAME`: the pending pod that is first in the queue, or else one that runs."""
    kind, _, name = name.partition("/")
    # As kubectl takes and prints them: `jobs/train`, `job.batch/train`.
    kind = kind.partition(".")[0].lower()
    names = {f"{kind}/{name}", f"{kind.removesuffix('s')}/{name}"}

    def belongs(pod: Pod) -> bool:
        owner = pod.controller and f"{pod.controller.kind.lower()}/{pod.controller.name}"
        living = not (pod.finished or pod.terminating)
        return living and pod.namespace == namespace and bool(names & {owner, job_name(pod)})

    def order(pod: Pod) -> tuple[object, ...]:
        gated = bool(pod.spec.scheduling_gates)
        return bool(pod.node_name), gated, rank(pod), pod.name

    return min(filter(belongs, pods), key=order, default=None)
