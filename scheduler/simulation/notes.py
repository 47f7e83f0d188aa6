"""What `tenure explain` says of broken gangs, and of Jobs that evictions would fail."""

from collections import Counter
from collections.abc import Iterable, Iterator

from scheduler.cluster.state import Cluster
from scheduler.objects.groups.pod_group import POD_GROUPS
from scheduler.objects.job import HOW_TO_SURVIVE, JOBS, failed_by_one_eviction, job_key, job_of
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import Pod
from scheduler.simulation.render.sections import counted


def on_pod(cluster: Cluster, pod: Pod) -> Iterator[str]:
    groups, key = cluster.objects(POD_GROUPS), job_key(pod)
    if (group := groups.get(pod.group)) and (broken := group.broken):
        yield f"PodGroup {pod.group} has been broken since {rfc3339(broken.since)}: {broken.cause}"
    members = cluster.groups.members.get(pod.group, {}).values() or [pod]
    if size := failed_by_one_eviction(members, cluster.objects(JOBS), groups).get(key):
        loss = counted(size, "pod")
        yield f"One eviction would fail its Job {key}, which would lose {loss}. {HOW_TO_SURVIVE}"


def on_victims(cluster: Cluster, victims: Iterable[Pod]) -> Iterator[str]:
    jobs = cluster.objects(JOBS)
    losses = Counter(job_key(x) for x in victims if not x.terminating and job_of(x, jobs))
    for key, size in sorted(losses.items()):
        if not jobs[key].survives(size):
            yield f"Evicting {counted(size, 'pod')} of the Job {key} would fail that Job."
