"""The checks, each a few reads and a verdict."""

import time
from collections import defaultdict
from datetime import datetime
from difflib import get_close_matches

import msgspec

from scheduler.config.errors import ConfigError
from scheduler.config.load import Config, load_config
from scheduler.doctor import gangs, jobs, quotas, resource_quotas, sharing
from scheduler.doctor.findings import Finding, Findings, Severity
from scheduler.doctor.installations import Installation, deployments, installation
from scheduler.framework.profile import kinds_read
from scheduler.kube.client import ApiError, Client
from scheduler.kube.lease import Lease, leases_path
from scheduler.kube.listing import escaped, items, pages
from scheduler.kube.permissions import missing, needed, to_watch
from scheduler.objects.pod import PODS, Pod
from scheduler.objects.priority_class import PRIORITY_CLASSES
from scheduler.plugins.preemption.default import DefaultPreemption

# A scheduler that is alive has said something about a pod by this age.
_UNHEARD = 30


class Doctor:
    def __init__(self, client: Client, config: Config | None) -> None:
        """With a config, that is checked in place of whatever is installed."""
        self._client = client
        self._installations = [Installation(config)] if config else []
        self._led: set[str] = set()

    async def examine(self) -> Findings:
        if not self._installations:
            async for finding in _attempt("installations", self._find_installations()):
                yield finding
        checks = []
        ours: set[str] = set()
        for each in self._installations:
            checks += [("permissions", self._permissions(each)), ("who leads", self._leader(each))]
            if each.config.refusal and not each.shadow:
                yield Finding(Severity.PROBLEM, "tenure would not start.", each.config.refusal)
            elif not each.shadow:
                ours |= {profile.scheduler_name for profile in each.config.profiles}
                checks.append(("the pool", sharing.pools(self._client, each)))
            if each.routing:
                checks.append(("routing", sharing.routing(self._client, each)))
        # Only a Deployment tells whether routing is on.
        if any(each.account for each in self._installations):
            checks.append(("namespace labels", sharing.unrouted(self._client, self._installations)))
        checks += [
            ("policies", self._policies()),
            ("other schedulers", sharing.reach(self._client, ours)),
            ("PodGroups", gangs.empty_groups(self._client)),
            ("CRDs", gangs.missing_crds(self._client, ours)),
            ("broken gangs", gangs.broken_groups(self._client)),
            ("ElasticQuotas", quotas.guarantees(self._client)),
            ("ResourceQuotas", resource_quotas.forbidden_members(self._client, ours)),
            ("Jobs", jobs.fragile_jobs(self._client, ours)),
            ("pending pods", self._unserved_pods()),
        ]
        for what, check in checks:
            async for finding in _attempt(what, check):
                yield finding

    async def _find_installations(self) -> Findings:
        found = await deployments(self._client)
        if not found:
            self._installations = [Installation(load_config())]
            yield Finding(
                Severity.OK,
                "No Deployment of tenure is installed. Checking the default configuration, "
                "run with your own credentials.",
            )
        for deployment in found:
            name = f"Deployment {deployment.metadata.key}"
            try:
                installed = await installation(self._client, deployment)
            except ConfigError as error:
                yield Finding(Severity.PROBLEM, f"{name} cannot start.", str(error))
            except ApiError as error:
                yield Finding(Severity.UNKNOWN, f"Cannot read the config of {name}: {error}")
            else:
                if installed:
                    self._installations.append(installed)
                    verb = "shadows" if installed.shadow else "serves"
                    yield Finding(Severity.OK, f"{name} {verb} {_names(installed)}.")
                else:
                    mend = "Pass its file with --config."
                    yield Finding(Severity.UNKNOWN, f"{name} mounts no config.yaml.", mend)

    async def _permissions(self, installed: Installation) -> Findings:
        config, account, shadow, _ = installed
        kinds = kinds_read(config.profiles)
        wanted = to_watch(kinds) if shadow else needed(kinds, config.leader_election.lease)
        who = f"Service account {'/'.join(account)}" if account else "Your user"
        lacking = await missing(self._client, wanted, account)
        if lacking:
            mend = "Grant that, or apply the chart's roles again."
            yield Finding(Severity.PROBLEM, f"{who} cannot {', '.join(map(str, lacking))}.", mend)
        else:
            yield Finding(Severity.OK, f"{who} has every permission that tenure needs.")

    async def _leader(self, installed: Installation) -> Findings:
        names, lease = _names(installed), installed.config.leader_election.lease
        if installed.shadow:
            return
        if lease is None:
            yield Finding(Severity.OK, f"Leader election is off for {names}: run one replica only.")
            return
        selector = f"metadata.name={lease[1]}"
        found = await items(self._client, leases_path(lease[0]), fieldSelector=selector)
        holder = _holder(msgspec.json.decode(found[0], type=Lease)) if found else ""
        if holder:
            self._led |= {profile.scheduler_name for profile in installed.config.profiles}
            yield Finding(Severity.OK, f"{holder} leads for {names}.")
        else:
            state = "is free or has expired" if found else "does not exist"
            yield Finding(
                Severity.PROBLEM,
                f"Nobody leads for {names}: the Lease {'/'.join(lease)} {state}.",
                "Start tenure, and give a first start 15 s. If it runs, see its /readyz, and that "
                "its config names this Lease.",
            )

    async def _policies(self) -> Findings:
        found = map(PRIORITY_CLASSES.decode, await items(self._client, PRIORITY_CLASSES.path()))
        classes = [decoded.value for decoded in found if decoded.value]
        for each in classes:
            for problem in each.problems:
                yield Finding(Severity.PROBLEM, f"PriorityClass {each.name}: {problem}.")
        sound = [each.name for each in classes if each.policy and not each.problems]
        yield Finding(Severity.OK, f"Sound toleration policies: {', '.join(sound) or 'none'}.")
        for profile in (each for one in self._installations for each in one.config.profiles):
            if sound and DefaultPreemption in profile.points.get("postFilter", ()):
                yield Finding(
                    Severity.PROBLEM,
                    f"The profile {profile.scheduler_name} ignores every toleration policy.",
                    "Enable PreemptionToleration in place of DefaultPreemption.",
                )

    async def _unserved_pods(self) -> Findings:
        selector = "spec.nodeName=,spec.schedulerName!=default-scheduler,status.phase=Pending"
        unheard: defaultdict[str, list[Pod]] = defaultdict(list)
        for raw in await items(self._client, PODS.path(), fieldSelector=selector):
            pod = PODS.decode(raw).value
            if pod and _unheard(pod) and pod.spec.scheduler_name not in self._led:
                unheard[pod.spec.scheduler_name].append(pod)
        known = [each.scheduler_name for one in self._installations for each in one.config.profiles]
        sound = True
        for name, pods in sorted(unheard.items()):
            oldest = min(pods, key=lambda pod: pod.created_at)
            if time.time() - oldest.created_at < _UNHEARD and await self._has_bound(name):
                continue
            sound = False
            meant = get_close_matches(name, [*known, "default-scheduler"], 1)
            yield Finding(
                Severity.PROBLEM,
                f"Nobody seems to serve the scheduler name {name!r}. "
                f"Pods waiting for it: {len(pods)}, the oldest {oldest.key}.",
                f"Did you mean {meant[0]!r}? Correct spec.schedulerName and create them again."
                if meant and name not in known
                else "Start that scheduler, or correct spec.schedulerName.",
            )
        if sound:
            yield Finding(Severity.OK, "Every pending pod seems to have a scheduler.")

    async def _has_bound(self, scheduler_name: str) -> bool:
        selector = f"spec.nodeName!=,spec.schedulerName={escaped(scheduler_name)}"
        async for page in pages(self._client, PODS.path(), size=1, fieldSelector=selector):
            if page.items:
                return True
        return False


async def _attempt(what: str, check: Findings) -> Findings:
    try:
        async for finding in check:
            yield finding
    except ApiError as error:
        yield Finding(Severity.UNKNOWN, f"Cannot check {what}: {error}")


def _names(installed: Installation) -> str:
    return ", ".join(profile.scheduler_name for profile in installed.config.profiles)


def _holder(lease: Lease) -> str:
    spec = lease.spec
    renewed = datetime.fromisoformat(spec.renew_time).timestamp() if spec.renew_time else 0
    return spec.holder_identity if time.time() < renewed + spec.lease_duration_seconds else ""


def _unheard(pod: Pod) -> bool:
    said = pod.scheduled_condition and pod.scheduled_condition.reason != "SchedulingGated"
    return not (said or pod.spec.scheduling_gates or pod.terminating)
