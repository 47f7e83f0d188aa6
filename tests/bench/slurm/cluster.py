"""Plays jobs on a Slurm of its own, with a CPU for each GPU. Only slurmctld's clock is fast."""

import getpass
import math
import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

from tests.bench.philly import GPUS
from tests.bench.slurm.pieces import NODES
from tests.rig.process import Process, environment, free_port, scratch

SPEED = 500
# Timeouts run on the fast clock too. A bf_window below the limits would starve large jobs.
SETTINGS = """\
ClusterName=peer
AuthType=auth/none
CredType=cred/none
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SchedulerType=sched/backfill
SchedulerParameters=bf_continue,bf_window=43200,bf_max_time=3600,bf_yield_interval=10000000,\
max_sched_time=1000
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
JobCompType=jobcomp/filetxt
MailProg=/bin/true
MessageTimeout=10000
TCPTimeout=10000
BatchStartTimeout=60000
SlurmdTimeout=0
ReturnToService=2
"""


def _configuration(plugins, folder):
    # Under NoInAddrAny the daemons listen on whatever the host's name resolves to.
    host = socket.gethostname()
    if not (address := socket.gethostbyname(host)).startswith("127."):
        raise SystemExit(f"Slurm would listen on {address}. Map {host} to 127.0.0.1 in /etc/hosts.")
    nodes = (
        f"NodeName=n{n} NodeHostname=localhost NodeAddr={address} Port={free_port()} CPUs={GPUS}"
        for n in range(NODES)
    )
    lines = (
        f"SlurmctldHost={host.partition('.')[0]}({address})",
        f"SlurmctldPort={free_port()}",
        *(f"{name}={getpass.getuser()}" for name in ("SlurmUser", "SlurmdUser")),
        f"PluginDir={plugins}",
        f"StateSaveLocation={folder}/state",
        f"SlurmdSpoolDir={folder}/%n",
        f"SlurmctldPidFile={folder}/slurmctld.pid",
        f"SlurmdPidFile={folder}/%n.pid",
        f"SlurmdLogFile={folder}/%n.log",
        f"JobCompLoc={folder}/completed",
        *nodes,
        "PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP",
    )
    return SETTINGS + "\n".join([*lines, ""])


def _end_strays(folder):
    """slurmstepd and its job leave their parent's process group. But they work in our folder."""
    for each in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (each / "cwd").readlink().is_relative_to(folder):
                os.kill(int(each.name), signal.SIGKILL)


def _free_clock(pid):
    """libfaketime's shared memory outlives a process that is killed."""
    for name in (f"faketime_shm_{pid}", f"sem.faketime_sem_{pid}"):
        Path("/dev/shm", name).unlink(missing_ok=True)


def _submission(job):
    """As in a replay, a job has equal parts on as few nodes as hold it."""
    nodes = math.ceil(job.gpus / GPUS)
    return (
        *(f"--job-name={job.name}", f"--nodes={nodes}", f"--ntasks={job.gpus}"),
        f"--ntasks-per-node={math.ceil(job.gpus / nodes)}",
        *(f"--time={job.limit_s // 60}", "--output=/dev/null", "--no-requeue"),
        f"--wrap=exec sleep {job.duration_s / SPEED}",
    )


def _completed(folder):
    path = folder / "completed"
    return path.read_text().split("\n")[:-1] if path.exists() else []


def _times(line):
    fields = dict(each.partition("=")[::2] for each in line.split())
    assert fields["JobState"] in ("COMPLETED", "TIMEOUT"), line
    times = (datetime.fromisoformat(fields[f"{x}Time"]) for x in ("Submit", "Start", "End"))
    return fields["Name"], [int(each.replace(tzinfo=UTC).timestamp()) for each in times]


def play(usr, jobs, stop):
    """By name, when each was submitted, started and ended. It gives up once `stop` is set."""
    libraries = next(usr.glob("lib/*/slurm-wlm")).parent
    with scratch() as folder, ExitStack() as stack:
        stack.callback(_end_strays, folder)
        (folder / "slurm.conf").write_text(_configuration(libraries / "slurm-wlm", folder))
        variables = {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "LD_LIBRARY_PATH": f"{libraries}:{libraries}/slurm-wlm",
            "TZ": "UTC",
        }

        def start(name, *command, **more):
            process = Process(command, folder / f"{name}.out", cwd=folder, **variables, **more)
            stack.callback(process.kill)
            return process

        def ask(program, *args):
            command, env = [usr / "bin" / program, *args], environment(**variables)
            return subprocess.check_output(command, cwd=folder, env=env, text=True, timeout=60)

        def sleep(seconds):
            if stop.wait(max(0, seconds)):
                raise InterruptedError
            assert controller.running, controller.output[-4000:]

        fast = {
            "LD_PRELOAD": f"{libraries}/faketime/libfaketimeMT.so.1",
            "FAKETIME": f"+0 x{SPEED}",
        }
        controller = start("slurmctld", usr / "sbin/slurmctld-wlm", "-D", "-i", **fast)
        stack.callback(_free_clock, controller.pid)
        for n in range(NODES):
            step = usr / "sbin/slurmstepd-wlm"
            start(f"n{n}", usr / "sbin/slurmd-wlm", "-D", "-N", f"n{n}", "-d", step)
        controller.wait_until(lambda: ask("sinfo", "-h", "-o%D %t").split() == [str(NODES), "idle"])
        began = time.monotonic()
        for job in jobs:
            sleep(began + job.submit_s / SPEED - time.monotonic())
            ask("sbatch", *_submission(job))
        # By then they would have run one after another.
        latest = time.monotonic() + 60 + sum(job.duration_s for job in jobs) / SPEED
        while len(_completed(folder)) < len(jobs):
            assert time.monotonic() < latest, controller.output[-4000:]
            sleep(1)
        return dict(map(_times, _completed(folder)))
