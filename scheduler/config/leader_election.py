"""The `leaderElection` section, with the defaults and the rules of client-go."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from scheduler.config import schema
from scheduler.config.errors import ConfigError, ConfigErrors, quoted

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
    section: schema.LeaderElectionSection, scheduler_names: list[str], errors: ConfigErrors
) -> LeaderElection:
    times, known = {"leaseDuration": 15.0, "renewDeadline": 10.0, "retryPeriod": 2.0}, len(errors)
    given = section.lease_duration, section.renew_deadline, section.retry_period
    for field, duration in zip(list(times), given, strict=True):
        with errors.noting():
            times[field] = _seconds(duration, field) or times[field]
    election = LeaderElection(
        leader_elect=section.leader_elect,
        lease_duration=times["leaseDuration"],
        renew_deadline=times["renewDeadline"],
        retry_period=times["retryPeriod"],
        resource_name=section.resource_name or scheduler_names[0],
        resource_namespace=section.resource_namespace or "kube-system",
    )
    if election.leader_elect:
        errors += _faults_of_times(election) if len(errors) == known else ()
        errors += _faults_of_lease(election, section.resource_lock, scheduler_names)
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


def _faults_of_times(election: LeaderElection) -> Iterator[ConfigError]:
    lease, renew, retry = election.lease_duration, election.renew_deadline, election.retry_period
    if retry < 0:
        yield _fault("retryPeriod", "must be positive")
    if renew <= _JITTER * retry:
        cause = f"is {renew:g}s, but must be longer than {_JITTER} times retryPeriod ({retry:g}s)"
        yield _fault("renewDeadline", cause)
    # Writes must end within the difference.
    if lease < renew + 0.5:
        cause = f"is {lease:g}s, but must be at least 0.5s longer than renewDeadline ({renew:g}s)"
        yield _fault("leaseDuration", cause)


def _faults_of_lease(
    election: LeaderElection, lock: str, served: list[str]
) -> Iterator[ConfigError]:
    name, namespace = election.resource_name, election.resource_namespace
    if lock not in ("", "leases"):
        yield _fault("resourceLock", f'{quoted(lock)} is not supported; use "leases"')
    if not _NAME.fullmatch(name):
        cause = f"{quoted(name)} cannot name a Lease; set a lower-case DNS name here"
        yield _fault("resourceName", cause)
    if not _NAMESPACE.fullmatch(namespace):
        yield _fault("resourceNamespace", f"{quoted(namespace)} cannot name a namespace")
    if name == KUBE_SCHEDULER_LEASE[1] and KUBE_SCHEDULER_NAME not in served:
        yield _fault(
            "resourceName",
            '"kube-scheduler" is the Lease of the cluster\'s own scheduler, which would stop '
            "if tenure took it; remove this field",
        )
