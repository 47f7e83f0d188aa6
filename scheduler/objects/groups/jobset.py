"""A JobSet's pods belong together, whichever of its Jobs has made them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

from scheduler.objects.groups.keys import group_key
from scheduler.objects.groups.membership import count_in
from scheduler.objects.groups.stages import GangSoFar, LaterMembers
from scheduler.objects.meta import ObjectMeta, Reference

if TYPE_CHECKING:
    from scheduler.objects.pod import Pod

NAME, UID, ATTEMPT, JOB_KEY, JOB_INDEX, ROLE, REPLICAS, ALL_REPLICAS = (
    f"jobset.sigs.k8s.io/{each}"
    for each in (
        *("jobset-name", "jobset-uid", "restart-attempt", "job-key", "job-index"),
        *("replicatedjob-name", "replicatedjob-replicas", "global-replicas"),
    )
)
API_VERSION, EXCLUSIVE = "jobset.x-k8s.io/v1alpha2", "alpha.jobset.sigs.k8s.io/exclusive-topology"
LABEL = JOB_KEY


def key_of(meta: ObjectMeta) -> str:
    """Each restart is a new gang."""
    if not (name := meta.labels.get(NAME)):
        return ""
    scope = f"{meta.labels.get(UID, '')}.{meta.labels.get(ATTEMPT, '')}"
    return group_key(meta.namespace, name, "JobSet", scope)


def reference(namespace: str, labels: Mapping[str, str]) -> Reference | None:
    if NAME not in labels:
        return None
    return Reference(API_VERSION, "JobSet", labels[NAME], labels.get(UID, ""), namespace)


def _leads(pod: "Pod") -> bool:
    """With an exclusive topology, a Job's other pods are refused until this one is bound."""
    selectors = (term.label_selector for term in pod.spec.affinity.pod_affinity.required)
    return any(x.key == JOB_KEY for each in selectors if each for x in each.requirements)


def later_members(gang: GangSoFar) -> list[LaterMembers]:
    """The followers of such leaders, and the pods of the Jobs that depend on others."""
    jobs: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in gang.members:
        jobs[pod.labels.get(JOB_KEY, "")].append(pod)
    made = Counter(pods[0].labels.get(ROLE) for pods in jobs.values())
    found, missing = [], gang.missing
    for first, *others in jobs.values():
        short = gang.parallelism(first) - 1 - len(others)
        unmade = made[first.labels.get(ROLE)] < count_in(first.labels, REPLICAS)
        if unmade or not gang.parallelism(first) or (short > 0 and (others or not _leads(first))):
            # This stage is not all there yet.
            return []
        if (number := min(short, missing)) > 0:
            found.append(LaterMembers(first, number))
            missing -= number
    if missing <= 0:
        return found
    labels, namespace = gang.members[0].labels, gang.members[0].namespace
    # A Job that is there and has no pods is held up. Nor can room be kept without a size.
    own = namespace, labels.get(NAME)
    if (
        len(jobs) >= count_in(labels, ALL_REPLICAS)
        or not gang.group.min_resources
        or sum(job.job_set == own for job in gang.jobs.values()) > len(jobs)
    ):
        return []
    return [*found, *gang.the_rest(missing, [x.like for x in found for _ in range(x.number)])]
