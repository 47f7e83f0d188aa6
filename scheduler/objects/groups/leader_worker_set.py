"""Each replica of a LeaderWorkerSet is a gang."""

from scheduler.objects.groups.keys import group_key
from scheduler.objects.groups.membership import GangTerms, Membership, size_in
from scheduler.objects.groups.stages import GangSoFar, LaterMembers
from scheduler.objects.meta import ObjectMeta

NAME, SIZE, GROUP_KEY, GROUP_INDEX, WORKER_INDEX, EXCLUSIVE, _SUBGROUP_KEY, _REVISION = (
    f"leaderworkerset.sigs.k8s.io/{each}"
    for each in (
        *("name", "size", "group-key", "group-index", "worker-index"),
        *("exclusive-topology", "subgroup-key", "template-revision-hash"),
    )
)
KEYS = GROUP_KEY, SIZE
LABEL = GROUP_KEY


def key_of(meta: ObjectMeta) -> str:
    if not (scope := meta.labels.get(GROUP_KEY)):
        return ""
    name = "-".join(filter(None, map(meta.labels.get, (NAME, GROUP_INDEX))))
    # In a rolling update, the new leader can come before the old workers go.
    revision = meta.labels.get(_REVISION, "")
    return group_key(meta.namespace, name or scope, "Gang", f"{scope}.{revision}")


def membership(meta: ObjectMeta) -> Membership | None:
    if not (key := key_of(meta)) or (size := size_in(meta, SIZE)) <= 1:
        return None
    return Membership(key, GangTerms(SIZE, size, implied=True))


def later_members(gang: GangSoFar) -> list[LaterMembers]:
    """With `LeaderReady` or an exclusive topology, the workers come after their leader."""
    leader, *others = gang.members
    if others or leader.labels.get(WORKER_INDEX) != "0" or gang.missing <= 0:
        return []
    return [LaterMembers(leader, gang.missing, but_for=_SUBGROUP_KEY)]
