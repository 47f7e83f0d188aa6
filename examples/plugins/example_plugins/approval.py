from scheduler.plugin import Args, Node, Plugin, Pod, Reject, Wait


class ApprovalArgs(Args, frozen=True):
    annotation: str = "example.com/approved"
    timeout_seconds: int = 600


class Approval(Plugin):
    """Keeps a pod's room until an annotation says "true" or "false"."""

    Args = ApprovalArgs
    args: ApprovalArgs

    def permit(self, pod: Pod, node: Node) -> Wait | Reject | None:
        match pod.annotations.get(self.args.annotation):
            case "true":
                return None
            case "false":
                return Reject("approval was denied")
        return Wait(self.args.timeout_seconds)

    def waiting_pod_changed(self, pod: Pod) -> None:
        match pod.annotations.get(self.args.annotation):
            case "true":
                self.allow(pod)
            case "false":
                self.reject(pod, "approval was denied")
