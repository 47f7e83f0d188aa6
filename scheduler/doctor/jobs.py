"""The check of Jobs."""

from collections.abc import Iterable

from scheduler.doctor.findings import Finding, Findings, Severity
from scheduler.doctor.gangs import pod_groups, pods_of
from scheduler.kube.client import Client
from scheduler.kube.listing import items
from scheduler.objects.job import HOW_TO_SURVIVE, JOBS, failed_by_one_eviction, job_key

_MOST_NAMED = 20


async def fragile_jobs(client: Client, scheduler_names: Iterable[str]) -> Findings:
    """A Job is found by its pods, since routing leaves the scheduler's name out of its template."""
    found = await pods_of(client, scheduler_names, "status.phase!=Succeeded,status.phase!=Failed")
    pods = list(filter(job_key, found))
    if not pods:
        return
    jobs = {x.key: x.value for x in map(JOBS.decode, await items(client, JOBS.path())) if x.value}
    groups = {each.key: each for each in await pod_groups(client, found)}
    sizes = failed_by_one_eviction(pods, jobs, groups)
    # Those with most to lose come first.
    keys = sorted(sizes, key=lambda key: (-sizes[key], key))
    names = [key + f" (a gang of {sizes[key]})" * (sizes[key] > 1) for key in keys[:_MOST_NAMED]]
    more = f" and {len(keys) - len(names):,} more" * (len(keys) > len(names))
    if names:
        text = f"One eviction would fail the Job{'s' * (len(names) > 1)} {', '.join(names)}{more}."
        yield Finding(Severity.WARNING, text, HOW_TO_SURVIVE)
