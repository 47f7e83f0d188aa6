"""The check of Jobs."""

from collections.abc import Iterable

from scheduler.doctor.findings import Finding, Findings, Severity
from scheduler.doctor.gangs import pod_groups
from scheduler.kube.client import Client
from scheduler.kube.listing import escaped, items
from scheduler.objects.job import HOW_TO_SURVIVE, JOBS, failed_by_one_eviction, job_key
from scheduler.objects.pod import PODS

_MOST_NAMED = 20


async def fragile_jobs(client: Client, scheduler_names: Iterable[str]) -> Findings:
    """A Job is found by its pods, since routing leaves the scheduler's name out of its template."""
    pods = []
    for name in scheduler_names:
        selector = (
            f"spec.schedulerName={escaped(name)},status.phase!=Succeeded,status.phase!=Failed"
        )
        found = await items(client, PODS.path(), fieldSelector=selector)
        pods += [pod for raw in found if (pod := PODS.decode(raw).value) and job_key(pod)]
    if not pods:
        return
    jobs = {x.key: x.value for x in map(JOBS.decode, await items(client, JOBS.path())) if x.value}
    groups = {each.key: each for each in await pod_groups(client)}
    sizes = failed_by_one_eviction(pods, jobs, groups)
    # Those with most to lose come first.
    keys = sorted(sizes, key=lambda key: (-sizes[key], key))
    names = [key + f" (a gang of {sizes[key]})" * (sizes[key] > 1) for key in keys[:_MOST_NAMED]]
    more = f" and {len(keys) - len(names):,} more" * (len(keys) > len(names))
    if names:
        text = f"One eviction would fail the Job{'s' * (len(names) > 1)} {', '.join(names)}{more}."
        yield Finding(Severity.WARNING, text, HOW_TO_SURVIVE)
