"""With `launcherCreationPolicy: WaitForWorkersReady`, an MPIJob's launcher comes last."""

from scheduler.objects.groups.stages import GangSoFar, LaterMembers

LABEL, _ROLE = "training.kubeflow.org/operator-name", "training.kubeflow.org/job-role"


def later_members(gang: GangSoFar) -> list[LaterMembers]:
    roles = {(pod.labels.get(LABEL), pod.labels.get(_ROLE)) for pod in gang.members}
    return gang.the_rest(1) if gang.missing == 1 and roles == {("mpi-operator", "worker")} else []
