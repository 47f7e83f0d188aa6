"""tenure installed outside the checkout. Its dependencies are borrowed, so no index is asked."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.builders import node, pod
from tests.rig.process import environment

CHECKOUT = Path(__file__).parents[2]
UV = [Path(sys.executable).with_name("uv"), "--no-config", "--no-cache"]


def call(*command, cwd):
    # Under a git hook, these would point git at the checkout.
    env = {name: value for name, value in environment().items() if not name.startswith("GIT_")}
    env["HOME"] = str(cwd)
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def wheel(source):
    call(*UV, "build", "--wheel", "--no-build-isolation", "--python", sys.executable, cwd=source)
    return next(source.glob("dist/*.whl"))


def git_url(source):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--message", "Everything"]):
        call(*git, *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_tenure_binds_a_pod(api, tenure, see, tmp_path, package):
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(CHECKOUT / "scheduler", source / "scheduler")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, source)
    call(*UV, "venv", "--python", sys.executable, venv, cwd=tmp_path)
    # Python reads no .pth file in a folder added this way, so the editable tenure is not seen.
    packages = next(venv.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = ["pip", "install", "--no-index", "--no-deps", "--no-build-isolation"]
    call(*UV, *install, "--python", venv, package(source), cwd=tmp_path)
    shutil.rmtree(source)
    api.create(node("n1"), pod("first"))

    tenure(program=venv / "bin/tenure")

    assert see.node_of("first") == "n1"
    where = call(venv / "bin/python", "-c", "import scheduler; print(scheduler.__file__)", cwd=venv)
    assert where == f"{packages}/scheduler/__init__.py\n"
