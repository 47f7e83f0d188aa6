"""What the scheduler has recorded on a pod, for whoever may see only its namespace."""

from collections.abc import Sequence

from scheduler.objects.pod import Pod
from scheduler.queue.jobs import job_name, listing
from scheduler.simulation.explain.explanation import Answer, Explanation, JobAhead

_ANSWERS: dict[str, Answer] = {
    "Gated": "gated",
    "Preempting": "preempts",
    **dict.fromkeys(("NoNode", "Unsupported"), "never"),
}
_ONLY = "This is only what the scheduler has recorded on the namespace's pods ({})."


def recorded(pod: Pod, pods: Sequence[Pod], now: float, lacking: str) -> Explanation:
    """`lacking` says why no more can be told."""
    found = Explanation(pod.namespace, pod.name, notes=[_ONLY.format(lacking)])
    if pod.node_name:
        found.answer, found.node, found.summary = (
            "bound",
            pod.node_name,
            f"Bound to {pod.node_name}.",
        )
        return found
    jobs = listing(pods, now, pod.namespace, pod.spec.scheduler_name).jobs
    place, job = next(each for each in enumerate(jobs) if each[1].name == job_name(pod))
    found.message = pod.scheduled_condition.message if pod.scheduled_condition else ""
    found.starts_at, found.quota, found.guaranteed = job.starts_by, job.quota, job.entitled
    found.node = pod.nominated_node_name or None
    found.answer = _ANSWERS.get(job.cause, "waits")
    promise = f"It starts by {job.starts_by}." if job.starts_by else "No start is promised."
    found.summary = f"Pending, with the cause {job.cause}. {promise}"
    found.notes[:0] = filter(None, [found.message])
    found.ahead = [
        JobAhead(x.namespace, x.name, x.pods, x.priority, x.starts_by) for x in jobs[:place]
    ]
    return found
