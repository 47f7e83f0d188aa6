"""One pod against each node: what the filters and the scores say."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import final

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.view import View
from scheduler.framework.filtering import Filtering
from scheduler.framework.points import UnschedulableError
from scheduler.framework.profile import Profile
from scheduler.framework.scoring import scores
from scheduler.objects.pod import Pod
from scheduler.simulation.load.gaps import Assumption


@final
@dataclass(frozen=True)
class Verdict:
    """Whether a pod fits a node as things stand. It is true if it does."""

    node: str
    fits: bool
    # kube-scheduler's words, from the first filter that objects.
    reasons: tuple[str, ...] = ()
    # Only where all nodes were judged together, since scores are relative.
    score: int | None = None
    scores: Mapping[str, int] = field(default_factory=dict, hash=False)
    assumptions: tuple[Assumption, ...] = ()

    def __bool__(self) -> bool:
        return self.fits


@contextmanager
def lifted(profile: Profile, pod: Pod) -> Iterator[None]:
    """A pod that has a node must not be in its own way."""
    with profile.cluster.journal.trial():
        if pod.uid in profile.cluster.pods:
            profile.cluster.put_pod(pod.uid, None)
        yield


def verdicts(profile: Profile, pod: Pod, node_name: str = "") -> list[Verdict]:
    """On that node, or else on all."""
    with lifted(profile, pod):
        nodes = View.of(profile.cluster, node_name) if node_name else View(profile.cluster)
        nodes = nodes.only(nodes.flags(columns.present))
        reasons: list[tuple[str, ...]] = [()] * nodes.size
        try:
            for reason, failing in Filtering(profile, pod).diagnose(nodes).reasons.items():
                for place in np.flatnonzero(failing).tolist():
                    reasons[place] += (reason,)
        except UnschedulableError as error:
            reasons = [(str(error),)] * nodes.size
        fitting = nodes.only(np.array([not each for each in reasons], np.bool_))
        table = scores(profile, pod, fitting) if fitting.size and not node_name else {}
    names = [plugin.name for plugin in table]
    rows = zip(
        *(np.broadcast_to(each, fitting.size).tolist() for each in table.values()), strict=True
    )
    found = []
    for node, against in zip(nodes, reasons, strict=True):
        if against or node_name:
            found.append(Verdict(node.name, not against, against))
        else:
            own = dict(zip(names, next(rows, ()), strict=True))
            found.append(Verdict(node.name, True, (), sum(own.values()), own))
    return found
