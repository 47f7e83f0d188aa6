"""What each node has against a pod, and which nodes need least."""

from collections import defaultdict

from scheduler.cluster import columns
from scheduler.cluster.view import View
from scheduler.framework.filtering import Filtering
from scheduler.framework.points import Remedy, UnschedulableError
from scheduler.framework.profile import Profile
from scheduler.objects.pod import Pod
from scheduler.simulation.explain.explanation import Explanation, Miss, Objection

_NEAREST = 5


def find_causes(found: Explanation, profile: Profile, pod: Pod) -> None:
    """Unlike a scheduler's message, this hears every filter on every node."""
    nodes = View(profile.cluster)
    nodes = nodes.only(nodes.flags(columns.present))
    try:
        failures = list(Filtering(profile, pod).failures(nodes))
    except UnschedulableError as error:
        found.causes = [Objection(str(error), "", [each.name for each in found.nodes])]
        return
    remedies: defaultdict[str, dict[str, Remedy]] = defaultdict(dict)
    for failure in failures:
        plain = Remedy("", f'an end to "{failure.reason}"')
        for node in nodes.only(failure.nodes):
            remedy = failure.remedy(node) if failure.remedy else plain
            remedies[node.name].setdefault(failure.reason, remedy)

    def distance(name: str) -> tuple[int, float, str]:
        changes = {each.change: each.distance for each in remedies[name].values()}
        return len(changes), sum(changes.values()), name

    order = sorted(remedies, key=distance)
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for name in order:
        for reason, remedy in remedies[name].items():
            groups[reason, remedy.cause].append(name)
    found.causes = [Objection(*key, names) for key, names in groups.items()]
    found.causes.sort(key=lambda each: (-len(each.nodes), each.reason, each.detail))
    found.nearest = [
        Miss(name, list(dict.fromkeys(each.change for each in remedies[name].values())))
        for name in order[:_NEAREST]
    ]
