"""A plan to evict, and the checks that it is sound. They are exact: each is a trial."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.cluster.view import View
from scheduler.framework.filtering import Filtering
from scheduler.framework.plugin import UnschedulableError
from scheduler.framework.profile import Profile
from scheduler.framework.victims import Lower, with_their_gangs
from scheduler.objects.pod import Pod


def on_node(pod: Pod, node_name: str) -> Pod:
    return replace(pod, node_name=node_name)


class Eviction(NamedTuple):
    """These pods fit, each on the node that it names, once those have gone."""

    places: tuple[Pod, ...]
    # Some may be terminating already.
    victims: tuple[Pod, ...]

    @property
    def node_name(self) -> str:
        return self.places[0].node_name


def makes_room(
    profile: Profile, places: Iterable[Pod], gone: Iterable[Pod], starts_in: float | None = None
) -> bool:
    """Whether the pods fit, one after the other, with those others taken out of the cluster.

    Holds count only if `starts_in` is given: no choice of victims changes what they allow.
    """
    cluster, places = profile.cluster, list(places)
    with cluster.journal.trial():
        for other in list(gone):
            cluster.put_pod(other.uid, None)
        for pod in places[1:]:
            cluster.put_nominee(pod.uid, None)
        for pod in places:
            if cluster.node(pod.node_name) is None:
                return False
            try:
                filtering = Filtering(profile, pod, again=True, starts_in=starts_in)
            except UnschedulableError:
                return False
            if not filtering.feasible(View.of(cluster, pod.node_name))[0]:
                return False
            cluster.put_nominee(pod.uid, None)
            if pod is not places[-1]:
                cluster.put_pod(pod.uid, filtering.place(pod.node_name))
    return True


def trimmed(profile: Profile, eviction: Eviction) -> Eviction:
    """Without the victims that others have made needless, such as a gang that goes whole."""
    cluster, spared = profile.cluster, set()
    single = [
        pod for pod in eviction.victims if not (gang := cluster.gang(pod.group)) or gang.surplus
    ]
    neighbours: dict[str, list[Pod]] = {}
    with cluster.journal.trial():
        for pod in eviction.victims:
            cluster.put_pod(pod.uid, None)
        for pod in eviction.places:
            cluster.put_nominee(pod.uid, None)
            cluster.put_pod(pod.uid, pod)
            neighbours.setdefault(pod.node_name, []).append(pod)
        for pod in sorted(single, key=lambda pod: (-pod.priority, pod.started_at)):
            cluster.put_pod(pod.uid, pod)
            there = neighbours.get(pod.node_name, [])
            if makes_room(profile, there, there):
                spared.add(pod.uid)
            else:
                cluster.put_pod(pod.uid, None)
    fewer = with_their_gangs(cluster, (pod for pod in eviction.victims if pod.uid not in spared))
    # One that is spared can also be in the way of a pod on another node of its zone.
    sound = spared and fewer and makes_room(profile, eviction.places, fewer)
    return Eviction(eviction.places, tuple(fewer)) if sound else eviction


def still_holds(
    profile: Profile, eviction: Eviction, now: float, passed_over: Mapping[str, float]
) -> bool:
    """Whether the victims that still run are allowed and enough and, for one pod, all needed."""
    cluster, pod = profile.cluster, eviction.places[0]
    there = [found for each in eviction.victims if (found := cluster.pods.get(each.uid))]
    if not there or not makes_room(profile, eviction.places, there, 0):
        return False
    running = cluster.pods.rows(each.uid for each in there if not each.terminating)
    lower = Lower(profile, pod, running.ints(cluster.row_of), now, passed_over)
    if (lower.times_of(running) > now).any() or len(with_their_gangs(cluster, there)) > len(there):
        return False
    if len(eviction.places) > 1:
        return True
    filtering, home = Filtering(profile, pod), View.of(cluster, pod.node_name)
    victims = cluster.pods.rows(each.uid for each in there)
    return not filtering.feasible(View(cluster)).any() and not any(
        filtering.feasible(home.without(victims.only(victims.numbers != spared)))[0]
        for spared in running.numbers
        if not cluster.gang(cluster.pods[spared].group)
    )
