"""tenure's engine, in this process. No other file of this test knows its internals."""

import msgspec
from msgspec.structs import replace

from scheduler.cluster.view import View
from scheduler.engine.engine import Engine
from scheduler.engine.ledger import Backoff
from scheduler.framework.cycle import Placement, decide, scores
from scheduler.framework.filtering import Filtering
from scheduler.framework.plugin import UnschedulableError
from scheduler.objects.pod import PODS
from scheduler.objects.volumes import VOLUME_CLAIMS, VOLUMES
from tests.parity.decision import Decision, first_sentence
from tests.world import configured

# Time stands still, so no terminating pod ever counts as stuck.
NOW = 0


class Subject:
    """An engine that is told of every change, and never acts."""

    def __init__(self, profiles, blind_to=lambda manifest: False):
        self._engine = Engine(configured({"profiles": profiles}).profiles, Backoff(), NOW)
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
        entry = self._engine.queue.entries[manifest["metadata"]["uid"]]
        return entry.profile, entry.pod, View(self._engine.cluster)

    def decision(self, manifest):
        profile, pod, nodes = self._pending(manifest)
        plan = decide(profile, pod, NOW, {})
        if not isinstance(plan, Placement):
            decision = Decision(refusal=first_sentence(plan.message), gives_back=bool(plan.returns))
            if plan.eviction:
                decision.nominated = plan.eviction.node_name
                decision.victims = {victim.name for victim in plan.eviction.victims}
            return decision
        nodes = nodes.only(Filtering(profile, pod).feasible(nodes))
        names = [node.name for node in nodes]
        if pod.nominated_node_name in names:
            names = [pod.nominated_node_name]
        if len(names) == 1:
            return Decision(set(names), node=plan.node_name)
        table = {
            (plugin.name, name): int(score)
            for plugin, row in scores(profile, pod, nodes).items()
            for name, score in zip(
                names, [row] * len(names) if isinstance(row, int) else row, strict=True
            )
            if score
        }
        return Decision(set(names), table, node=plan.node_name)

    def bookings(self, manifest, node_names):
        """For each of these nodes, a Decision's `volumes` and `allocations`."""
        profile, pod, _ = self._pending(manifest)
        found = {name: ({}, {}) for name in node_names}
        for name, (volumes, allocations) in (
            found.items() if pod.volumes or pod.resource_claims else ()
        ):
            for kind, _, value in Filtering(profile, pod).place(name).bookings:
                if kind is VOLUMES:
                    volumes[value.claim_ref.name] = value.name, value.claim_ref.uid
                elif kind is VOLUME_CLAIMS:
                    volumes[value.name] = "", value.uid
                else:
                    encoded = msgspec.json.encode(value.allocation)
                    allocations[value.name] = msgspec.json.decode(encoded)
        return found

    def objectors(self, manifest):
        """The filters that were first to reject some node. kube-scheduler does not log this."""
        profile, pod, nodes = self._pending(manifest)
        try:
            return {plugin.name for plugin in Filtering(profile, pod).diagnose(nodes).reached}
        except UnschedulableError as error:
            return {error.plugin.name}
