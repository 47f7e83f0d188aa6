"""`tenure run` as a program: its flags, credentials, logs and ways of ending."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.builders import node, pod
from tests.rig import eventually, never
from tests.rig.process import Process, environment, free_port
from tests.rig.schedulers import HEADER, TENURE, create_free_lease

# A test may not write to /var/run, so the account's folder is moved.
IN_A_POD = """
import pathlib, sys
from scheduler.cli import main
from scheduler.kube import credentials
credentials.SERVICE_ACCOUNT = pathlib.Path(sys.argv.pop(1))
main()
"""


@pytest.fixture
def run(tmp_path, api):
    """Runs tenure with no flags but those given, and with `tmp_path` for a home."""
    create_free_lease(api)
    with ExitStack() as stack:

        def start(*args, program=(TENURE,), **env):
            log = tmp_path / "log"
            log.unlink(missing_ok=True)
            process = Process([*program, "run", *args], log, HOME=str(tmp_path), **env)
            stack.callback(process.kill)
            return process

        yield start


def anywhere():
    return f"--listen=127.0.0.1:{free_port()}"


def ending(process):
    eventually(lambda: not process.running, 60)
    return process.stop(), process.output


def listening_on(pid):
    """The process's listening TCP addresses, in the kernel's hexadecimal."""
    held = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            held.add(str(descriptor.readlink()))
    tables = Path(f"/proc/{pid}/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in held]


def test_with_only_a_kubeconfig_it_binds_logs_json_and_ends_on_sigterm(
    api, control_plane, run, see
):
    api.create(node("n1"), pod("first"))
    process = run(anywhere(), KUBECONFIG=str(control_plane.kubeconfig))

    assert see.node_of("first") == "n1"
    see.event("first", "Scheduled")
    assert process.stop() == 0
    started, leading, bound, stopping, released = map(json.loads, process.output.splitlines())
    assert (leading["lease"], released["event"]) == ("kube-system/tenure", "released the Lease")
    assert (started["event"], started["profiles"]) == ("started", ["tenure"])
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", bound.pop("timestamp"))
    assert bound == {"event": "bound pod", "level": "info", "pod": "default/first", "node": "n1"}
    assert stopping["event"] == "stopping"


def test_it_listens_on_loopback_unless_told_otherwise(control_plane, run):
    process = run("--kubeconfig", control_plane.kubeconfig)

    if "started" in eventually(lambda: process.output, 60):
        assert listening_on(process.pid) == ["0100007F:280B"]
    else:  # Another tenure on this machine has the port. The refusal names the address too.
        assert "tenure: cannot listen on 127.0.0.1:10251: " in ending(process)[1]


def test_flags_beat_the_file(api, tenure, see, tmp_path):
    api.create(node("n1"), pod("by-file", scheduler="file"), pod("by-flag", scheduler="flag"))
    config = {
        "clientConnection": {"kubeconfig": str(tmp_path / "absent")},
        "profiles": [{"schedulerName": "file"}],
    }
    scheduler = tenure(config, "--scheduler-name=flag", "--log-level=warning")

    assert see.node_of("by-flag") == "n1"
    never(lambda: api.condition("by-file", "PodScheduled"), 1)
    assert scheduler.logs == []


def test_the_context_flag_beats_the_current_context(api, control_plane, tenure, see, tmp_path):
    kubeconfig = tmp_path / "kubeconfig"
    content = json.loads(control_plane.kubeconfig.read_text())
    kubeconfig.write_text(json.dumps(content | {"current-context": "absent"}))
    api.create(node("n1"), pod("first"))

    tenure(None, "--context=rig", kubeconfig=kubeconfig)

    assert see.node_of("first") == "n1"


@pytest.mark.parametrize("first", ["flag", "file", "variable", "account", "home"])
def test_credentials_come_from_the_first_source_there_is(
    api, control_plane, run, see, tmp_path, first
):
    order = ["flag", "file", "variable", "account", "home"]
    paths = {source: tmp_path / source for source in order} | {"home": tmp_path / ".kube/config"}
    args, env = [anywhere()], {}
    for source in order[order.index(first) :]:
        path, token = paths[source], control_plane.token if source == first else "wrong"
        if source == "account":
            path.mkdir()
            (path / "token").write_text(token)
            (path / "ca.crt").write_text(control_plane.ca_file.read_text())
            env["KUBERNETES_SERVICE_HOST"] = "127.0.0.1"
            env["KUBERNETES_SERVICE_PORT"] = control_plane.url.rpartition(":")[2]
            continue
        path.parent.mkdir(exist_ok=True)
        path.write_text(control_plane.kubeconfig_for(token=token).read_text())
        if source == "flag":
            args += ["--kubeconfig", path]
        elif source == "file":
            config = HEADER | {"clientConnection": {"kubeconfig": str(path)}}
            (tmp_path / "config.json").write_text(json.dumps(config))
            args += ["--config", tmp_path / "config.json"]
        elif source == "variable":
            env["KUBECONFIG"] = str(path)
    api.create(node("n1"), pod("first"))

    process = run(*args, program=[sys.executable, "-c", IN_A_POD, paths["account"]], **env)

    assert see.node_of("first") == "n1"
    assert str(paths[first]) in json.loads(process.output.splitlines()[0])["credentials"]
    assert control_plane.token not in process.output


def test_without_credentials_it_says_so_and_exits(run, tmp_path):
    assert ending(run(anywhere())) == (
        1,
        f"tenure: no credentials: {tmp_path}/.kube/config does not exist and no service account "
        "is in use; pass --kubeconfig or set KUBECONFIG\n",
    )


def test_with_refused_credentials_it_is_alive_but_not_ready(control_plane, tenure):
    scheduler = tenure(kubeconfig=control_plane.kubeconfig_for(token="wrong"), wait=False)

    scheduler.wait_until(lambda: "cannot follow pods: Unauthorized" in scheduler.output)
    never(scheduler.ready, 1)
    assert scheduler.get("/healthz").status == 200
    assert scheduler.get("/readyz").status == 503


def test_on_a_terminal_the_log_is_for_reading(control_plane, tmp_path):
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def has_a_line():
        with suppress(BlockingIOError):
            shown.extend(os.read(screen, 4096))
        return b"\n" in shown

    command = [TENURE, "run", anywhere(), "--kubeconfig", control_plane.kubeconfig]
    with subprocess.Popen(command, stderr=terminal, env=environment(HOME=str(tmp_path))) as process:
        try:
            eventually(has_a_line, 60)
        finally:
            process.kill()
            os.close(screen)
            os.close(terminal)

    plain = re.sub(r"\x1b\[[\d;]*m", "", shown.decode())
    assert re.match(r"\S+Z \[info *\] started +profiles=\['tenure'\] ", plain)


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        (
            {"profiles": [{"plugins": {"score": {"enabled": [{"name": "NodeAfinity"}]}}}]},
            'profiles[0].plugins.score.enabled[0]: unknown plugin "NodeAfinity"; '
            'did you mean "NodeAffinity"?',
        ),
        ({"profile": []}, 'unknown field "profile"; did you mean "profiles"?'),
    ],
    ids=["plugin", "field"],
)
def test_a_bad_config_stops_start_up_with_the_place_and_the_mend(tenure, config, complaint):
    scheduler = tenure(config, wait=False)

    file = scheduler.log.with_name("config.yaml")
    assert ending(scheduler) == (1, f"tenure: {file}: {complaint}\n")


def test_a_setting_without_meaning_here_is_logged_once(api, tenure, see):
    api.create(node("n1"), pod("first"))
    scheduler = tenure({"parallelism": 16, "percentageOfNodesToScore": 50})

    assert see.node_of("first") == "n1"
    assert [line["note"].partition(": ")[2] for line in scheduler.logs if "note" in line] == [
        "parallelism: has no effect; all nodes are judged at once",
        "percentageOfNodesToScore: has no effect; every feasible node is scored",
    ]


def test_a_port_in_use_stops_start_up(tenure):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        code, output = ending(tenure(None, "--listen", address, wait=False))

    assert code == 1
    assert output.startswith(f"tenure: cannot listen on {address}: ")
    assert output.endswith("address already in use; choose another with --listen\n")


def test_on_sigterm_it_sees_a_binding_in_flight_through(api, proxy, tenure, see):
    api.create(node("n1"))
    scheduler = tenure(kubeconfig=proxy.kubeconfig)
    binding = proxy.hold("POST", "/binding$")
    api.create(pod("last"))
    binding.wait()

    os.kill(scheduler.pid, signal.SIGTERM)
    eventually(lambda: "stopping" in scheduler.output)
    never(lambda: not scheduler.running, 1)
    binding.release()

    assert ending(scheduler)[0] == 0
    assert see.node_of("last") == "n1"
