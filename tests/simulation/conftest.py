import shutil
import subprocess

import pytest

from tests.simulation.browser import FLAGS, Tab


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    program, folder = shutil.which("chromium"), tmp_path_factory.mktemp("chromium")
    assert program, "Chromium is missing. On Debian: apt-get install chromium"
    # It reads commands from descriptor 3 and answers on 4.
    shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh"]
    command = [*shell, program, *FLAGS, f"--user-data-dir={folder / 'profile'}"]
    # Leaving closes the pipe, at which Chromium exits.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Tab(process, folder / "page.html")
