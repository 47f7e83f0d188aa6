import os

from scheduler.service.memory import release
from tests.rig.process import mebibytes


def test_pages_between_live_blocks_go_back_to_the_system():
    blocks = [b"x" * size for size in [64 * 1024] * 2000]
    del blocks[::2]
    before = mebibytes(os.getpid(), "RssAnon")
    release()
    assert before - mebibytes(os.getpid(), "RssAnon") > 40
