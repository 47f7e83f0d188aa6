"""What is said beside the answer: of broken gangs, of Jobs, and of other schedulers."""

from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from scheduler.cluster.state import Cluster
from scheduler.objects.groups.keys import group_title
from scheduler.objects.groups.spec import GROUPS
from scheduler.objects.job import HOW_TO_SURVIVE, JOBS, failed_by_one_eviction, job_key, job_of
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import Pod
from scheduler.plugins.topology.plugin import ignored_labels
from scheduler.plugins.topology.wish import annotated_wish
from scheduler.simulation.render.sections import counted
from scheduler.simulation.world import SimulatedCluster


def on_pod(world: SimulatedCluster, pod: Pod) -> Iterator[str]:
    cluster = world.cluster
    groups, key = cluster.objects(GROUPS), job_key(pod)
    if wish := annotated_wish(world.profile_of(pod), pod):
        yield from ignored_labels(cluster, wish)
    if (group := groups.get(pod.group)) and (broken := group.broken):
        since = rfc3339(broken.since)
        yield f"{group_title(pod.group)} has been broken since {since}: {broken.cause}"
    members = cluster.groups.members.get(pod.group, {}).values() or [pod]
    if size := failed_by_one_eviction(members, cluster.objects(JOBS), groups).get(key):
        loss = counted(size, "pod")
        yield f"One eviction would fail its Job {key}, which would lose {loss}. {HOW_TO_SURVIVE}"
    job = job_of(pod, cluster.objects(JOBS))
    if job and job.has_deadline and pod.spec.deadline_seconds is None:
        yield (
            f"Its Job {key} has spec.activeDeadlineSeconds, which can be raised, so tenure does "
            "not plan by it. For backfill, set spec.template.spec.activeDeadlineSeconds."
        )


def on_victims(cluster: Cluster, victims: Iterable[Pod]) -> Iterator[str]:
    jobs = cluster.objects(JOBS)
    losses = Counter(job_key(x) for x in victims if not x.terminating and job_of(x, jobs))
    for key, size in sorted(losses.items()):
        if not jobs[key].survives(size):
            yield f"Evicting {counted(size, 'pod')} of the Job {key} would fail that Job."


def on_scheduler(world: SimulatedCluster, pod: Pod) -> Iterator[str]:
    name, profile = pod.spec.scheduler_name, world.profile_of(pod)
    if name == profile.name:
        return
    # A pod that was created on its node shows nothing, but most were bound by whom they name.
    working = {"default-scheduler", *(x.spec.scheduler_name for x in world.cluster.pods)}
    known = sorted({*working, *world.engine.profiles})
    near = get_close_matches(name[:80].lower(), known, 1, cutoff=0.7)
    if name in working:
        yield (
            f"The pod names the scheduler {name}. This is the judgement of the profile "
            f"{profile.name}: another scheduler may differ, and honours no toleration policy."
        )
    else:
        hint = f' Is it misspelt for "{near[0]}"?' if near else ""
        yield f'No scheduler named "{name}" seems to run, and without one nothing binds it.{hint}'
