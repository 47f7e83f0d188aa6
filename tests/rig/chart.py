"""The chart, through the real helm. As a program, writes the manifests of `deploy/`."""

import json
import subprocess
from pathlib import Path

import yaml

from tests.rig.binaries import binary
from tests.rig.process import environment, scratch

CHART = Path(__file__).parents[2] / "charts/tenure"


class HelmError(Exception):
    pass


def helm(*args, plane=None, values=None):
    """Run helm with no state of the user's, as the admin of `plane` if there is one."""
    foreign = ("HELM_", "XDG_")
    env = {name: value for name, value in environment().items() if not name.startswith(foreign)}
    command = [binary("helm"), *args, *([] if values is None else ["--values=-"])]
    with scratch() as home:
        env |= {"HOME": home, "KUBECONFIG": plane.kubeconfig if plane else home / "none"}
        result = subprocess.run(
            command, input=json.dumps(values), env=env, capture_output=True, text=True
        )
    if result.returncode:
        raise HelmError(result.stderr)
    return result.stdout


def _template(release="tenure", namespace="tenure", **values):
    flags = ["--namespace", namespace, "--kube-version=1.31.0"]
    values = {"image": {"repository": "tenure"}} | values
    return helm("template", release, CHART, *flags, values=values)


def render(*args, **values):
    """The chart's objects by kind, in a list for each."""
    kinds = {}
    for manifest in yaml.safe_load_all(_template(*args, **values)):
        kinds.setdefault(manifest["kind"], []).append(manifest)
    return kinds


def pod_group_crd():
    return render()["CustomResourceDefinition"][-1]


def quota_crd():
    return render()["CustomResourceDefinition"][0]


class Installation:
    """What the chart gives its pods: a token and a config. It has no pods of its own.

    The config names the Lease, so a test may serve any scheduler name without another grant. That
    Lease is kube-system/tenure, the same as without a config.
    """

    def __init__(self, plane):
        chart = render("rig", "kube-system")
        # Gives up its claim on the scheduler's name, which tests install the chart under.
        chart["ClusterRoleBinding"][0]["metadata"]["name"] = "rig"
        for kind in ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"):
            plane.api.create(*chart[kind])
        request = ["create", "token", "rig-tenure", "--namespace=kube-system", "--duration=24h"]
        self.token = plane.kubectl(*request).strip()
        self.kubeconfig = plane.kubeconfig_for(token=self.token)
        self._config = yaml.safe_load(chart["ConfigMap"][0]["data"]["config.yaml"])

    def under(self, config):
        """The chart's config with a test's on top. Text stays as it is."""
        if isinstance(config, str):
            return config
        merged = self._config | (config or {})
        merged["leaderElection"] = self._config["leaderElection"] | merged["leaderElection"]
        return merged


if __name__ == "__main__":
    # The CRDs are apart, since `kubectl apply` would take over one that is there, and
    # `kubectl delete` would delete the users' objects with it.
    parts = ["# Rendered from charts/tenure by `make deploy`. Change the chart, not this file.\n"]
    parts += _template().split("---\n")[1:]
    for name, crds in (("tenure", False), ("crds", True)):
        own = (x for x in parts[1:] if ("kind: CustomResourceDefinition" in x) == crds)
        (CHART.parents[1] / f"deploy/{name}.yaml").write_text("---\n".join([parts[0], *own]))
