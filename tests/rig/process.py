"""Child processes, and the ports and folders they need, none of which outlives this process.

Nothing runs in a process that is killed. So cleaning up is left to a guard: a shell that blocks
on a pipe from this process, and acts when the pipe closes, for whatever reason.
"""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.rig.waiting import eventually


def _guard(command, *args):
    script = ["sh", "-c", f"read _; {command}", "guard", *args]
    return subprocess.Popen(script, stdin=subprocess.PIPE, process_group=0)


@contextmanager
def scratch():
    """A temporary folder, on a RAM disk if there is one with room for etcd."""
    ram = Path("/dev/shm")
    roomy = os.access(ram, os.W_OK) and shutil.disk_usage(ram).free > 2**30
    folder = tempfile.mkdtemp(prefix="tenure-rig-", dir=ram if roomy else None)
    # The second try is for a dying child that wrote one more file.
    with _guard('rm -rf "$1" 2>/dev/null || { sleep 1; rm -rf "$1"; }', folder):
        yield Path(folder)


def free_port():
    # A closed connection leaves the port in TIME_WAIT: for a minute the kernel gives it to nobody
    # else, while a server that asks for it by number gets it.
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()),
    ):
        server.accept()[0].close()
        return server.getsockname()[1]


def environment(**more):
    """This process's environment, without what would lead a child away from the rig."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.upper().endswith("_PROXY") and not name.startswith(("KUBE", "ETCD_"))
    } | more


def mebibytes(pid, field):
    """A size from the kernel's status of the process, such as its peak, `VmHWM`."""
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


class Process:
    """A running program whose output goes to the file `log`."""

    def __init__(self, command, log, *, cwd=None, **env):
        self.log = log
        # The child joins the guard's process group, which holds nothing else.
        self._guard = _guard("kill -s KILL 0")
        with log.open("ab") as output:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=cwd,
                env=environment(**env),
                process_group=self._guard.pid,
            )
        self.pid = self._child.pid

    @property
    def running(self):
        return self._child.poll() is None

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait_until(self, ready, timeout=90):
        """Like `eventually`, but gives up at once if the program exits, and shows its output."""
        try:
            eventually(lambda: not self.running or ready(), timeout)
            assert self.running, f"exited with {self._child.returncode}"
        except AssertionError as error:
            raise RuntimeError(f"{self._child.args[0]}: {error}\n{self.output[-4000:]}") from None

    def stop(self, timeout=15):
        """Send SIGTERM and return the exit code."""
        self._child.terminate()
        try:
            return self._child.wait(timeout)
        finally:
            self.kill()

    def kill(self):
        self._child.kill()
        self._child.wait()
        self._guard.stdin.close()
        self._guard.wait()
