"""Random histories of pods whose places depend on each other.

The parity test shows that the verdicts are right. This shows that no pod sleeps through a change
of its verdict, and that the columns kept along the way say what fresh ones do.
"""

import pytest

from scheduler.framework.decision import Preempt, Rejection
from tests.builders import HOSTNAME, ZONE, affinity, spread, term
from tests.engine.test_histories import History


class Entangled(History):
    def some_node(self, name, cpu):
        manifest = super().some_node(name, cpu + 2)
        if zone := self.dice.choice(["x", "x", "y", None]):
            manifest["metadata"]["labels"][ZONE] = zone
        return manifest

    def some_pod(self, name):
        manifest, dice = super().some_pod(name), self.dice

        def sometimes(make, **fields):
            key, app = dice.choice([HOSTNAME, ZONE]), {"app": dice.choice("ab")}
            return [make(key, app, **fields)] * (dice.random() < (0.7 if make is spread else 0.2))

        policy = dice.choice(["Honor", "Ignore"])
        manifest["spec"]["topologySpreadConstraints"] = sometimes(spread, nodeTaintsPolicy=policy)
        manifest["spec"]["affinity"] = affinity(near=sometimes(term), far=sometimes(term))
        return manifest

    def relabel(self):
        if pods := self.all("Pod"):
            chosen = self.dice.choice(pods)
            labels = {"labels": {"app": self.dice.choice("ab")}}
            self.world.change(chosen | {"metadata": chosen["metadata"] | labels})

    def check_nobody_is_left_asleep(self):
        for uid, queued in self.world.engine.queue.pods.items():
            decision, name = self.world.engine.preview(uid), queued.pod.name
            assert isinstance(decision, Rejection), f"{name} is asleep"
            if isinstance(decision, Preempt):
                assert isinstance(queued.rejection, Preempt), f"{name} could preempt"
            self.seen.update(plugin.name for plugin in decision.diagnosis.rejected_by)


@pytest.mark.parametrize(
    "first_seed", [0, *(pytest.param(each, marks=pytest.mark.full) for each in (10, 20, 30))]
)
def test_no_pod_sleeps_through_a_change_of_its_verdict(first_seed):
    rejections = {"PodTopologySpread": 0, "InterPodAffinity": 0}
    for seed in range(first_seed, first_seed + 10):
        print("seed", seed)
        history = Entangled(seed, faults=False)
        for number in range(80):
            history.happen(number) if number % 10 else history.relabel()
            history.check_nobody_is_left_asleep()
        history.check_against_a_rebuilt_engine()
        rejections = {name: count + history.seen[name] for name, count in rejections.items()}
    assert min(rejections.values()) > 50
