"""By when pods, and the holders that follow them, will have gone without being evicted."""

import math

import numpy as np

from scheduler.cluster.reservations import Reservation
from scheduler.cluster.table import Floats, Rows
from scheduler.objects.pod import Pod
from scheduler.objects.pod_fields import DEFAULT_GRACE

# In seconds. A kubelet needs a moment to start a pod, and to say that it has ended.
SLACK = 10
# So long a pod that has outlived its end is still waited for.
_OVERRUN = 300
# For a nominee's victims to go.
USUAL_START = 60
# A longer grace period, or a later time, could lead to a year that no timestamp has.
_LONGEST_GRACE, _LATEST = 2**31, 10**11


def ends_by_itself(pod: Pod) -> bool:
    return pod.spec.completes or pod.spec.deadline_seconds is not None


def longest_run(pod: Pod) -> float:
    deadline, grace = pod.spec.deadline_seconds, max(0, pod.spec.grace_seconds)
    return math.inf if deadline is None or grace > _LONGEST_GRACE else deadline + grace


def has_end(pod: Pod) -> bool:
    return pod.spec.deadline_seconds is not None or (pod.spec.completes and pod.terminating)


def _declared_end(pod: Pod) -> float:
    """Infinite also while its Binding is in flight."""
    began = pod.started_at if pod.started_at < math.inf else pod.scheduled_at
    end = min(began + longest_run(pod), pod.deleted_at)
    return end if has_end(pod) and end < _LATEST else math.inf


def end_of(pod: Pod, now: float) -> float:
    end = _declared_end(pod)
    end = math.ceil(now) + longest_run(pod) if end == math.inf else end
    end += _OVERRUN * (end + SLACK <= now)
    return end if end + SLACK > now else math.inf


def ends_of(pods: Rows[Pod], now: float) -> Floats:
    """`end_of` each."""
    ends = pods.floats(_declared_end)
    ends = np.where(ends == math.inf, math.ceil(now) + pods.floats(longest_run), ends)
    ends += _OVERRUN * (ends + SLACK <= now)
    return np.where(ends + SLACK > now, ends, math.inf)


def overruns(pod: Pod, now: float) -> bool:
    """Whether it has outlived its end, or began too late to keep to the one that was counted on."""
    late = pod.scheduled_at + SLACK <= pod.started_at < math.inf
    return has_end(pod) and (late or _declared_end(pod) <= now)


def gone_by(start: float, run: float) -> float:
    """For a holder that is promised this start. It may have to wait out a victim's grace period."""
    return start + DEFAULT_GRACE + run + SLACK


def released_at(hold: Reservation) -> float:
    return gone_by(hold.start, longest_run(hold.pod)) if hold.firm else math.inf
