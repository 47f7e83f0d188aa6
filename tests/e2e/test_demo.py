"""`make demo` and `make sandbox`."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.rig import eventually
from tests.rig.process import environment

ROOT = Path(__file__).parents[2]
# As in a terminal. A shell's background job would inherit an ignored SIGINT.
PROGRAM = """
import runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_module(sys.argv.pop(), run_name="__main__")
"""


@contextmanager
def started(module):
    with subprocess.Popen(
        [sys.executable, "-u", "-c", PROGRAM, module],
        cwd=ROOT,
        env=environment(COLUMNS="200", TTY_COMPATIBLE="0"),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def demo():
    with started("tests.rig.demo") as process:
        yield process


def programs_of(leader):
    """The living processes that descend from `leader`, orphans included."""
    names = set()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            head, _, tail = stat.read_text().rpartition(") ")
            state, _, _, sid, *_ = tail.split()
            if int(sid) == leader.pid and state != "Z":
                names.add(head.partition(" (")[2])
    return names


def test_the_demo_tells_its_story_and_leaves_nothing_running(demo):
    story, _ = demo.communicate(timeout=240)

    assert demo.returncode == 0, story
    assert "is protected by PriorityClass batch until 2" in story
    assert "Preempted by pod default/urgent (priority 100)" in story
    assert "The urgent pod takes its place." in story
    assert "scheduler_preemption_victims_sum 1\n" in story
    assert re.search(r"1 +default +pod/large .* Holding +2.*\n2 +default +pod/long ", story)
    assert "The promise is kept" in story
    eventually(lambda: programs_of(demo) == set())


def test_ctrl_c_ends_the_demo_and_leaves_nothing_running(demo):
    assert any("Two nodes have 4 CPUs each" in line for line in demo.stdout)
    assert {"etcd", "kube-apiserver", "tenure"} <= programs_of(demo)

    os.killpg(demo.pid, signal.SIGINT)

    rest, _ = demo.communicate(timeout=60)
    assert demo.returncode == 130, rest
    assert "Traceback" not in rest
    eventually(lambda: programs_of(demo) == set())


def test_the_sandboxs_line_is_all_that_the_examples_need(tmp_path):
    with started("tests.rig.sandbox") as sandbox:
        export = next(line for line in sandbox.stdout if "export KUBECONFIG=" in line)

        def typed(command):
            env = environment(PATH=os.defpath, HOME=str(tmp_path))
            shell = ["sh", "-c", export + command]
            result = subprocess.run(shell, cwd=ROOT, env=env, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
            return result.stdout

        typed("kubectl apply -f examples/first-pod.yaml -f examples/gang.yaml")
        eventually(lambda: "Running" in typed("kubectl get podgroups"), 60)
        assert typed("tenure explain first").startswith("It is bound to ")
        assert typed("kubectl tenure --version").startswith("tenure ")
