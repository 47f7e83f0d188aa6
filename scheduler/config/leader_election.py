"""The `leaderElection` section, with the defaults and the rules of client-go."""

import re
from dataclasses import dataclass

from scheduler.config import schema
from scheduler.config.errors import ConfigError, quoted

_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3}
_SECONDS |= {"s": 1, "m": 60, "h": 3600}
_TERM = re.compile(rf"([0-9]{{1,19}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})")
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_TERM.pattern})+)")

_LABEL = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_NAMESPACE = re.compile(rf"(?=.{{,63}}$){_LABEL}")
_NAME = re.compile(rf"(?=.{{,253}}$){_LABEL}(?:\.{_LABEL})*")

# A retry may come this much later than its period.
_JITTER = 1.2

# The name that the cluster's own scheduler serves, and the namespace and name of its Lease.
KUBE_SCHEDULER_NAME = "default-scheduler"
KUBE_SCHEDULER_LEASE = ("kube-system", "kube-scheduler")


@dataclass(frozen=True)
class LeaderElection:
    leader_elect: bool
    # In seconds.
    lease_duration: float
    renew_deadline: float
    retry_period: float
    resource_name: str
    resource_namespace: str

    @property
    def lease(self) -> tuple[str, str] | None:
        return (self.resource_namespace, self.resource_name) if self.leader_elect else None


def leader_election(
    section: schema.LeaderElectionSection, scheduler_names: list[str]
) -> LeaderElection:
    election = LeaderElection(
        leader_elect=section.leader_elect,
        lease_duration=_seconds(section.lease_duration, "leaseDuration") or 15.0,
        renew_deadline=_seconds(section.renew_deadline, "renewDeadline") or 10.0,
        retry_period=_seconds(section.retry_period, "retryPeriod") or 2.0,
        resource_name=section.resource_name or scheduler_names[0],
        resource_namespace=section.resource_namespace or "kube-system",
    )
    if election.leader_elect:
        _check_times(election)
        _check_lease(election, section.resource_lock)
        if (
            election.resource_name == KUBE_SCHEDULER_LEASE[1]
            and KUBE_SCHEDULER_NAME not in scheduler_names
        ):
            raise _fault(
                "resourceName",
                '"kube-scheduler" is the Lease of the cluster\'s own scheduler, which would stop '
                "if tenure took it; remove this field",
            )
    return election


def _fault(field: str, cause: str) -> ConfigError:
    return ConfigError(f"leaderElection.{field}", cause)


def _seconds(duration: schema.Duration, field: str) -> float:
    """Reads a duration as Go writes it."""
    text = str(duration)
    if not _DURATION.fullmatch(text):
        raise _fault(field, f'{quoted(text)} is not a duration such as "15s" or "1m30s"')
    seconds = round(sum(float(number) * _SECONDS[unit] for number, unit in _TERM.findall(text)), 9)
    return -seconds if text.startswith("-") else seconds


def _check_times(election: LeaderElection) -> None:
    lease, renew, retry = election.lease_duration, election.renew_deadline, election.retry_period
    if retry < 0:
        raise _fault("retryPeriod", "must be positive")
    if renew <= _JITTER * retry:
        cause = f"is {renew:g}s, but must be longer than {_JITTER} times retryPeriod ({retry:g}s)"
        raise _fault("renewDeadline", cause)
    # Writes must end within the difference.
    if lease < renew + 0.5:
        cause = f"is {lease:g}s, but must be at least 0.5s longer than renewDeadline ({renew:g}s)"
        raise _fault("leaseDuration", cause)


def _check_lease(election: LeaderElection, lock: str) -> None:
    name, namespace = election.resource_name, election.resource_namespace
    if lock not in ("", "leases"):
        raise _fault("resourceLock", f'{quoted(lock)} is not supported; use "leases"')
    if not _NAME.fullmatch(name):
        cause = f"{quoted(name)} cannot name a Lease; set a lower-case DNS name here"
        raise _fault("resourceName", cause)
    if not _NAMESPACE.fullmatch(namespace):
        raise _fault("resourceNamespace", f"{quoted(namespace)} cannot name a namespace")
