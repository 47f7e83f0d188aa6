"""What its team's quota means for a pod."""

from scheduler.objects.pod import Pod
from scheduler.plugins.quota.admission import Refusal
from scheduler.plugins.quota.precedence import OWN
from scheduler.plugins.quota.tracker import QuotaTracker
from scheduler.simulation.explain.explanation import NEVER, Explanation
from scheduler.simulation.world import SimulatedCluster


def tell_team(found: Explanation, world: SimulatedCluster, pod: Pod) -> None:
    tracker = world.engine.observers.get(QuotaTracker)
    if not (tracker and (job := tracker.job_of(pod.uid))):
        return
    standing, verdict = tracker.precedence.standings[pod.uid], tracker.waiting.verdict(job.id)
    found.quota, found.guaranteed = standing.path[-1] or None, bool(standing.marks & OWN)
    if verdict and verdict.refusal and found.answer == "never" and not pod.node_name:
        hopeless = verdict.refusal in (Refusal.NEVER, Refusal.UNREADABLE)
        team = tracker.usage.teams.by_key[verdict.quota]
        if verdict.refusal is Refusal.MAY_NOT_BORROW:
            least, guaranteed = team.min or {}, tracker.usage.teams.guaranteed
            hopeless = any(job.amounts.get(x, 0) > least.get(x, 0) for x in guaranteed)
        found.answer = "never" if hopeless else "waits"
        found.summary = (
            f"{NEVER} Its quota does not allow it."
            if hopeless
            else "It waits for jobs of its team to end. No time is promised."
        )
    elif standing.marks & OWN:
        found.notes.append(f"It is within the guarantee of ElasticQuota {found.quota}.")
    elif standing.reclaimable:
        whose = f"the guarantee of ElasticQuota {found.quota}" if found.quota else "any guarantee"
        found.notes.append(f"It is beyond {whose}, so other teams can take its room back.")
