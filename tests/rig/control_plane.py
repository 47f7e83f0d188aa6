"""A real etcd, kube-apiserver and kube-controller-manager on loopback."""

import base64
import json
import secrets
import shutil
import subprocess
from contextlib import ExitStack

import urllib3

from tests.rig.api import Api, ApiError, Unreachable
from tests.rig.binaries import binary
from tests.rig.process import Process, environment, free_port, scratch

# Not node-lifecycle: it would mark our nodes, which send no heartbeats, as unreachable.
CONTROLLERS = [
    "clusterrole-aggregation",
    "deployment",
    "disruption",
    "ephemeral-volume",
    "garbagecollector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "pv-protection",
    "pvc-protection",
    "replicaset",
    "resource-claim-controller",
]

# The gate goes to every component. Kubernetes 1.33 to 1.35 serve the rules in this version.
DEVICE_TAINTS_GATE = "--feature-gates=DRADeviceTaints=true"
DEVICE_TAINTS = [DEVICE_TAINTS_GATE, "--runtime-config=resource.k8s.io/v1alpha3=true"]
# What 1.34 has of the features that later versions turn on.
NEWER_GATES = "--feature-gates=" + ",".join(
    f"{name}=true"
    for name in (
        *("DRAPartitionableDevices", "DRAConsumableCapacity", "DRAExtendedResource"),
        *("DRADeviceBindingConditions", "DRAResourceClaimDeviceStatus"),
        *("NominatedNodeNameForExpectation", "StorageCapacityScoring"),
    )
)


class ControlPlane:
    """A cluster without nodes, up for the length of a `with` block.

    `controllers` is true for all of the above, or else their names. `saved` is a folder that
    `save` has filled. The controllers get the feature gates among `apiserver_flags`.
    """

    def __init__(self, *, controllers=False, apiserver_flags=(), saved=None):
        self._saved = saved
        self._controllers = CONTROLLERS if controllers is True else controllers
        # They may be changed before a restart.
        self.apiserver_flags = apiserver_flags
        self.token = secrets.token_hex()

    def __enter__(self):
        with ExitStack() as self._stack:
            self.folder = self._stack.enter_context(scratch())
            self._port = free_port()
            self.url = f"https://127.0.0.1:{self._port}"
            # The API server makes both when it first starts, and signs the certificate itself.
            self.ca_file = self.folder / "apiserver.crt"
            self.key_file = self.folder / "apiserver.key"
            self.api = Api(self.url, self.ca_file, self.token)
            self.kubeconfig = self.kubeconfig_for()
            if self._saved:
                shutil.copytree(self._saved, self.folder / "etcd")
            self._start_etcd()
            self.start_apiserver()
            if self._controllers:
                self._start_controllers()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def kubeconfig_for(self, *, token=None, server=None):
        """Write a kubeconfig that differs from the admin's in its token or its server."""
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "rig", "cluster": cluster}],
            "users": [{"name": "rig", "user": {"token": token or self.token}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "rig"}}],
            "current-context": "rig",
        }
        path = self.folder / f"kubeconfig-{secrets.token_hex(3)}"
        path.write_text(json.dumps(config))
        return path

    def kubectl(self, *args, stdin=None):
        """Run kubectl as the admin, and return what it prints."""
        env = environment(KUBECONFIG=str(self.kubeconfig), HOME=str(self.folder))
        command = [binary("kubectl"), *args]
        result = subprocess.run(command, input=stdin, env=env, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"kubectl failed: {result.stderr}")
        return result.stdout

    def start_apiserver(self):
        tokens = self.folder / "tokens.csv"
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        self.apiserver = self._start(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            f"--cert-dir={self.folder}",
            f"--secure-port={self._port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            # Any RSA key will do to sign tokens, and this one is there before it is needed.
            f"--service-account-key-file={self.key_file}",
            f"--service-account-signing-key-file={self.key_file}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            *self.apiserver_flags,
        )
        self.apiserver.wait_until(self._ready)

    def kill_apiserver(self):
        self.apiserver.kill()

    def restart_apiserver(self):
        self.kill_apiserver()
        self.start_apiserver()

    def ask_etcd(self, method, body):
        """Keys and values are in base64."""
        reply = urllib3.request("POST", f"{self._etcd_url}/v3/kv/{method}", json=body, timeout=60)
        assert reply.status == 200, reply.data
        return reply.json()

    def compact_etcd(self):
        """Drop all history. The API server's watch cache keeps its own until it restarts."""
        # A write makes sure that there is something to drop.
        written = self.ask_etcd("put", {"key": base64.b64encode(b"rig").decode()})
        self.ask_etcd("compaction", {"revision": written["header"]["revision"], "physical": True})

    def save(self, folder):
        """Stop, and leave the cluster's objects in this folder."""
        self.kill_apiserver()
        self._etcd.stop(60)
        shutil.copytree(self.folder / "etcd", folder, dirs_exist_ok=True)

    def _start(self, program, *flags):
        process = Process([binary(program), *flags], self.folder / f"{program}.log")
        self._stack.callback(process.kill)
        return process

    def _start_etcd(self):
        self._etcd_url, peer_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._etcd = self._start(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            f"--quota-backend-bytes={8 * 2**30}",
            "--unsafe-no-fsync",
        )

    def _start_controllers(self):
        manager = self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(self._controllers)},serviceaccount",
            f"--flex-volume-plugin-dir={self.folder / 'flex'}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=5000",
            "--kube-api-burst=5000",
            *(each for each in self.apiserver_flags if each.startswith("--feature-gates=")),
        )
        manager.wait_until(lambda: self.api.get("ServiceAccount", "default"))

    def _ready(self):
        try:
            self.api.request("GET", "/readyz")
            return self.api.request("GET", "/api/v1/namespaces/default")
        except (ApiError, Unreachable):
            return False
