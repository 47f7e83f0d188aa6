"""The features that a pod's spec implies, which its node must have declared."""

from collections.abc import Iterator

from scheduler.objects.pod_fields import PodSpec


def features_needed(spec: PodSpec) -> Iterator[str]:
    if spec.host_network and not spec.host_users:
        yield "UserNamespacesHostNetworkSupport"
    for container in spec.containers + spec.init_containers:
        for rule in container.restart_policy_rules:
            if rule.action == "RestartAllContainers":
                yield "RestartAllContainersOnContainerExits"
        for mount in container.volume_mounts:
            if mount.bind_mount_options:
                yield "VolumeBindMountOptions"
