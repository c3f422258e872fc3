"""Keeps the process small."""

import asyncio
import ctypes
import gc
import platform
import time
from asyncio.sslproto import SSLProtocol

TIDY_SECONDS = 15
SHARE_OF_TIME = 0.003
"""Nothing else runs meanwhile, and it takes longer with each cluster."""


def tune() -> None:
    # asyncio gives each TLS connection a buffer of this size, which is 256 KiB by default.
    SSLProtocol.max_size = 32 << 10
    # The modules stay for good, and a pass makes thousands of objects that need no collector.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 5, 5)


async def keep_tidy() -> None:
    """Closed connections are cycles of few objects and many bytes, and glibc keeps what they leave."""
    glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
    while True:
        began = time.thread_time()
        gc.collect()
        if glibc:
            glibc.malloc_trim(0)
        await asyncio.sleep(max(TIDY_SECONDS, (time.thread_time() - began) / SHARE_OF_TIME))
