"""Keeps resident memory near what is in use.

Each TLS connection has a large buffer that is hardly touched. As connections come and go, those
buffers move about the heap, and the allocator keeps every page that was ever written between them.
"""

import asyncio
import ctypes
import gc
import time

_INTERVAL = 30.0
# In a large cluster the interval grows instead.
_SHARE_OF_TIME = 0.002


def release() -> None:
    # Failed requests leave cycles, and a steady process seldom reaches the collector's threshold.
    # Those are young. A look at the old objects too would stop a large cluster's loop for long.
    gc.collect(1)
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc has it.
        trim(0)


async def keep_releasing() -> None:
    took = 0.0
    while True:
        await asyncio.sleep(max(_INTERVAL, took / _SHARE_OF_TIME))
        began = time.thread_time()
        release()
        took = time.thread_time() - began
