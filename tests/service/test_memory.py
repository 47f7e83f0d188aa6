import asyncio
import gc
import os
import weakref

from scheduler.service import memory
from tests.rig.process import mebibytes


def test_pages_between_live_blocks_go_back_to_the_system():
    blocks = [b"x" * size for size in [64 * 1024] * 2000]
    del blocks[::2]
    before = mebibytes(os.getpid(), "RssAnon")
    memory.release()
    assert before - mebibytes(os.getpid(), "RssAnon") > 40


def test_cycles_are_freed_again_and_again_though_the_collector_is_idle(monkeypatch):
    monkeypatch.setattr(memory, "_INTERVAL", 0.01)
    monkeypatch.setattr(memory, "_SHARE_OF_TIME", 1)

    async def leave_cycles():
        releasing = asyncio.create_task(memory.keep_releasing())
        for _ in range(2):
            failure, freed = type("Failure", (), {})(), asyncio.Event()
            failure.cause = failure
            weakref.finalize(failure, freed.set)
            del failure
            await asyncio.wait_for(freed.wait(), 30)
        releasing.cancel()

    gc.disable()
    try:
        asyncio.run(leave_cycles())
    finally:
        gc.enable()
