"""A service account's folder, kept as the kubelet keeps it in a pod."""

import shutil

from tests.rig.api import Api, ApiError
from tests.rig.waiting import eventually

NAMESPACE, NAME = "scheduling", "in-a-pod"


class MountedAccount:
    """An account that may do anything. `env` is what tells a pod where the API server is."""

    def __init__(self, plane, folder):
        self._plane = plane
        self._tokens = []
        self.folder = folder
        self.env = {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": plane.url.rpartition(":")[2],
        }
        plane.kubectl("create", "namespace", NAMESPACE)
        plane.kubectl("create", "serviceaccount", NAME, "--namespace", NAMESPACE)
        grant = ["--clusterrole=cluster-admin", f"--serviceaccount={NAMESPACE}:{NAME}"]
        plane.kubectl("create", "clusterrolebinding", NAME, *grant)
        folder.mkdir()
        self.rotate()
        for name in ("token", "ca.crt", "namespace"):
            (folder / name).symlink_to(f"..data/{name}")

    def rotate(self):
        """Put a new token in place, by swapping the link that all the files go through."""
        # A token holds for as long as the Secret to which it is bound exists.
        secret = f"token-{len(self._tokens)}"
        create = ["--namespace", NAMESPACE, "create"]
        self._plane.kubectl(*create, "secret", "generic", secret)
        bound = ["--bound-object-kind=Secret", f"--bound-object-name={secret}"]
        self._tokens.append(self._plane.kubectl(*create, "token", NAME, *bound).strip())
        data = self.folder / f"..{secret}"
        data.mkdir()
        (data / "token").write_text(self._tokens[-1])
        (data / "namespace").write_text(NAMESPACE)
        shutil.copy(self._plane.ca_file, data / "ca.crt")
        (self.folder / "..next").symlink_to(data.name)
        (self.folder / "..next").replace(self.folder / "..data")

    def revoke(self, number):
        """End the token of this number, counted from 0, and wait for the server's cache to know."""
        self._plane.api.delete("Secret", f"token-{number}", NAMESPACE)
        holder = Api(self._plane.url, self._plane.ca_file, self._tokens[number])

        def refused():
            try:
                holder.request("GET", "/api")
            except ApiError as error:
                return error.code == 401

        eventually(refused, 60)
