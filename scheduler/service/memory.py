"""Keeps resident memory near what is in use.

Each TLS connection has a large buffer that is hardly touched. As connections come and go, those
buffers move about the heap, and the allocator keeps every page that was ever written between them.
"""

import asyncio
import ctypes
import gc
import itertools
import time

_INTERVAL, _TURNS_PER_FULL_COLLECTION = 30.0, 120
# In a large cluster the interval grows instead.
_SHARE_OF_TIME = 0.002


def release(generation: int = 1) -> None:
    # Failed requests leave cycles, and a steady process seldom reaches the collector's threshold.
    # Most are young. A look at the old objects too stops a large cluster's loop, so it is rare.
    gc.collect(generation)
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc has it.
        trim(0)


async def keep_releasing() -> None:
    took = 0.0
    for turn in itertools.count(1):
        await asyncio.sleep(max(_INTERVAL, took / _SHARE_OF_TIME))
        began = time.thread_time()
        release(1 if turn % _TURNS_PER_FULL_COLLECTION else 2)
        took = time.thread_time() - began
