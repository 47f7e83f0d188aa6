"""The image, run as the chart's pods run it."""

import json
import os
import re
from pathlib import Path

import pytest
import urllib3

from tests.builders import node, pod
from tests.rig.account import MountedAccount
from tests.rig.process import Process, free_port
from tests.rig.schedulers import create_free_lease

# `buildah run` cannot make the root read-only. In the image, /var/run is a link to /run.
CONTAIN = """
set -e
root=$1 account=$2 user=$3; shift 3
mkdir -p "$root/run/secrets/kubernetes.io/serviceaccount"
mount --bind -o ro "$root" "$root"
mount --bind -o ro "$account" "$root/run/secrets/kubernetes.io/serviceaccount"
mount -t proc proc "$root/proc"
exec chroot --userspec="$user" --groups= "$root" /usr/bin/env -i "$@"
"""


@pytest.mark.full
@pytest.mark.timeout(1200)
def test_the_image_binds_a_pod_without_root_and_without_writing(
    buildah, api, control_plane, tmp_path
):
    config = json.loads(buildah("inspect", "--type=image", "tenure"))["OCIv1"]["config"]
    assert (config["Entrypoint"], config["Cmd"]) == (["tenure"], ["run", "--listen=:10251"])
    root = buildah("mount", buildah("from", "--pull-never", "tenure"))
    account = MountedAccount(control_plane, tmp_path / "account")
    address = f"127.0.0.1:{free_port()}"
    api.create(node("n1"), pod("first"))
    create_free_lease(api)

    command = ["unshare", "--mount", "sh", "-c", CONTAIN, "sh", root, account.folder]
    command += [config["User"], *config["Env"], *map("=".join, account.env.items())]
    # So Python names each module whose bytecode it had to make, and could not save.
    command += ["PYTHONVERBOSE=1", *config["Entrypoint"], "run", f"--listen={address}"]
    process = Process(command, tmp_path / "log")
    try:
        process.wait_until(lambda: api.node_of("first"))

        assert api.node_of("first") == "n1"
        assert urllib3.request("GET", f"http://{address}/metrics").status == 200
        assert "Uid:\t65532\t65532\t" in Path(f"/proc/{process.pid}/status").read_text()
        assert os.statvfs(f"/proc/{process.pid}/root").f_flag & os.ST_RDONLY
        assert re.findall(r"^# could not create .*", process.output, re.MULTILINE) == []
        assert process.stop() == 0
    finally:
        process.kill()
