"""tenure's engine, in this process. No other file of this test knows its internals."""

import msgspec
from msgspec.structs import replace

from scheduler.cluster.view import View
from scheduler.engine.engine import Engine
from scheduler.framework.decision import Preempt, Start
from scheduler.framework.filtering import Filtering
from scheduler.framework.points import UnschedulableError
from scheduler.framework.scoring import scores
from scheduler.framework.timers import Backoff
from scheduler.objects.pod import PODS
from scheduler.objects.volumes import VOLUME_CLAIMS, VOLUMES
from scheduler.plugins.dynamic_resources.plugin import dynamic_resources
from scheduler.scheduling.messages import render
from tests.parity.decision import Decision, first_sentence
from tests.world import configured

# Time stands still, so no terminating pod ever counts as stuck.
NOW = 0


def _unpacked(profile):
    """kube-scheduler has no Fragmentation, no Backfill and, in 1.34, no score for devices."""
    plugins = profile.get("plugins", {})
    score = plugins.get("score", {}) | {"disabled": [{"name": "DynamicResources"}]}
    multi = plugins.get("multiPoint", {}) | {
        "disabled": [{"name": "Fragmentation"}, {"name": "Backfill"}]
    }
    return profile | {"plugins": plugins | {"multiPoint": multi, "score": score}}


class Subject:
    """An engine that is told of every change, and never acts."""

    def __init__(self, profiles, blind_to=lambda manifest: False):
        config = configured({"profiles": list(map(_unpacked, profiles))})
        self._engine = Engine(config.profiles, Backoff(), NOW)
        self._kinds = {kind.name: kind for kind in self._engine.kinds}
        self._blind_to = blind_to

    def observe(self, manifest, gone):
        if (kind := self._kinds.get(manifest["kind"])) and not self._blind_to(manifest):
            decoded = kind.versions[manifest["apiVersion"]].decode(msgspec.json.encode(manifest))
            assert not decoded.error, decoded.error
            value = None if gone else decoded.value
            if value and kind is PODS:
                # A gate stands for "not its turn yet" here, and must not cost a nomination.
                value = replace(value, spec=replace(value.spec, scheduling_gates=()))
            self._engine.observe(kind, decoded.key, value)

    def _pending(self, manifest):
        entry = self._engine.queue.pods[manifest["metadata"]["uid"]]
        return entry.profile, entry.pod, View(self._engine.cluster)

    def decision(self, manifest):
        profile, pod, nodes = self._pending(manifest)
        found = self._engine.preview(pod.uid)
        if not isinstance(found, Start):
            refusal, gives_back = (
                first_sentence(render(found)[pod.uid].text),
                found.diagnosis.give_back,
            )
            decision = Decision(refusal=refusal, gives_back=bool(gives_back))
            if isinstance(found, Preempt):
                decision.nominated = found.plan.nodes[pod.uid]
                decision.victims = {victim.name for victim in found.plan.victims}
            return decision
        nodes = nodes.only(Filtering(profile, pod).feasible(nodes))
        names = [node.name for node in nodes]
        if pod.nominated_node_name in names:
            names = [pod.nominated_node_name]
        if len(names) == 1:
            return Decision(set(names), node=found.plan.nodes[pod.uid])
        table = {
            (plugin.name, name): int(score)
            for plugin, row in scores(profile, pod, nodes).items()
            for name, score in zip(
                names, [row] * len(names) if isinstance(row, int) else row, strict=True
            )
            if score
        }
        return Decision(set(names), table, node=found.plan.nodes[pod.uid])

    def bookings(self, manifest, node_names):
        """For each of these nodes, a Decision's `volumes` and `allocations`."""
        profile, pod, _ = self._pending(manifest)
        found = {name: ({}, {}) for name in node_names}
        for name, (volumes, allocations) in (
            found.items() if pod.volumes or pod.resource_claims else ()
        ):
            for kind, _, value in Filtering(profile, pod).place(name).assumed_objects:
                if kind is VOLUMES:
                    volumes[value.claim_ref.name] = value.name, value.claim_ref.uid
                elif kind is VOLUME_CLAIMS:
                    volumes[value.name] = "", value.uid
                else:
                    encoded = msgspec.json.encode(value.allocation)
                    allocations[value.name] = msgspec.json.decode(encoded)
        return found

    def lacks_devices_somewhere(self, manifest):
        profile, pod, nodes = self._pending(manifest)
        try:
            check = dynamic_resources(profile).filter(pod)
        except UnschedulableError:
            return False
        return bool(check) and any(each.nodes.any() for each in check(nodes))

    def objectors(self, manifest):
        """The filters that were first to reject some node. kube-scheduler does not log this."""
        profile, pod, nodes = self._pending(manifest)
        try:
            return {plugin.name for plugin in Filtering(profile, pod).diagnose(nodes).reached}
        except UnschedulableError as error:
            return {error.plugin.name}
