"""tenure and the real kube-scheduler, each as a child process that starts when it is made."""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import urllib3
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.rig.api import ApiError, Unreachable
from tests.rig.binaries import binary
from tests.rig.process import Process, free_port

TENURE = Path(sys.executable).with_name("tenure")
HEADER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}


def _write_config(folder, config):
    path = folder / "config.yaml"
    path.write_text(config if isinstance(config, str) else yaml.safe_dump(HEADER | config))
    return path


def create_free_lease(api, name="tenure", namespace="kube-system"):
    """As a leader that stopped leaves it, so that a first start need not wait. One there stays."""
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": {}}
    with suppress(ApiError, Unreachable):
        api.create(lease | {"metadata": {"name": name, "namespace": namespace}})


def _prepare_election(api, config):
    file = (yaml.safe_load(config) if isinstance(config, str) else config) or {}
    election, profile = file.get("leaderElection", {}), file.get("profiles", [{}])[0]
    if election.get("leaderElect", True):
        name = election.get("resourceName", profile.get("schedulerName", "tenure"))
        create_free_lease(api, name, election.get("resourceNamespace", "kube-system"))


class Scheduler(Process):
    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Tenure(Scheduler):
    """`tenure run`. A config is text, or a dict that may leave out apiVersion and kind.

    `program` is another installation's `tenure`, which is then run outside the checkout.
    Unless `free_lease` is false, a missing Lease is created first, so that it leads at once.
    """

    def __init__(self, plane, config=None, *args, kubeconfig=None, program=None, free_lease=True):
        if free_lease and "--shadow" not in args:
            _prepare_election(plane.api, config)
        folder = Path(tempfile.mkdtemp(prefix="tenure-", dir=plane.folder))
        self.address = f"127.0.0.1:{free_port()}"
        command = [program or TENURE, "run"]
        command += ["--kubeconfig", kubeconfig or plane.kubeconfig]
        command += ["--listen", self.address, "--log-format", "json"]
        if config is not None:
            command += ["--config", _write_config(folder, config)]
        super().__init__([*command, *args], folder / "log", cwd=program and folder)

    def wait_until_ready(self):
        self.wait_until(self.ready, timeout=60)

    def ready(self):
        try:
            return self.get("/readyz").status == 200
        except Unreachable:
            return False

    def get(self, path):
        """The reply of one of tenure's own endpoints, with `status` and `data`."""
        return urllib3.request("GET", f"http://{self.address}{path}", retries=False, timeout=10)

    def metric(self, name, **labels):
        """The sum of the samples of this name that have these labels; 0 if there are none."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics").data.decode())
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    @property
    def logs(self):
        """The log so far, a dict for each line. A line that is not JSON is its own `event`."""
        lines = self.output.split("\n")[:-1]
        return [json.loads(line) if line.startswith("{") else {"event": line} for line in lines]


class KubeScheduler(Scheduler):
    """kube-scheduler, without leader election unless the config asks for it."""

    def __init__(self, plane, config=None, *args, kubeconfig=None):
        folder = Path(tempfile.mkdtemp(prefix="kube-scheduler-", dir=plane.folder))
        config = {"leaderElection": {"leaderElect": False}} | (config or {})
        # Beside --config it ignores --kubeconfig.
        connection = {"kubeconfig": str(kubeconfig or plane.kubeconfig)}
        config["clientConnection"] = config.get("clientConnection", {}) | connection
        command = [binary("kube-scheduler"), "--config", _write_config(folder, config)]
        super().__init__([*command, "--secure-port=0", *args], folder / "log")
