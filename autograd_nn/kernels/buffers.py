"""Reuse of large arrays' memory. Fresh pages fill several times more slowly than used ones."""

from __future__ import annotations

import ctypes
import sys
from sys import getrefcount

import numpy as np

SMALLEST = 1 << 15  # malloc reuses anything smaller well enough
_MOST_IDLE = 1 << 27  # bytes of other sizes that stay when a new buffer is needed
_MOST_HELD = 1 << 30
_MOST_OF_ONE_SIZE = 64

_buffers: dict[int, list[tuple[np.ndarray, int]]] = {}  # by size: (memory, aligned offset)


def aligned(size: int) -> np.ndarray:
    """New bytes that start on a cache line."""
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size]


def _unused_count() -> int:
    """What `take` reads for memory that only the pool refers to. Interpreters differ in this."""
    for entry in [(np.empty(0), 0)]:
        memory = entry[0]
        count = getrefcount(memory)
    return count


_UNUSED = _unused_count()


def take(size: int) -> tuple[np.ndarray, int]:
    """Memory that no array uses, and an aligned offset in it that `size` bytes follow.

    Every view refers to its memory, so the memory is free again when the last view has gone.
    """
    for entry in _buffers.get(size, ()):
        memory = entry[0]  # Held before the count is read, so two threads cannot both take it.
        if getrefcount(memory) == _UNUSED:
            return memory, entry[1]  # A new tuple, which holds the memory until a view does.
    memory = np.empty(size + 64, np.uint8)
    entry = (memory, -memory.ctypes.data % 64)
    if _trim(_MOST_IDLE) + size <= _MOST_HELD:
        _buffers[size] = [*_buffers.get(size, ())[1 - _MOST_OF_ONE_SIZE :], entry]
    return memory, entry[1]


def release() -> None:
    """Give all idle memory back to the system. glibc would keep much of it for later."""
    _trim(0)
    if sys.platform == "linux" and (malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        malloc_trim(0)


def _trim(most_idle: int) -> int:
    """Drop idle buffers, oldest sizes first, down to the limit. Returns the bytes still held."""
    idle = held = 0
    for size, entries in reversed(list(_buffers.items())):
        kept = []
        for entry in entries:
            memory = entry[0]
            is_idle = getrefcount(memory) == _UNUSED
            idle += size * is_idle
            if not is_idle or idle <= most_idle:
                kept.append(entry)
        held += size * len(kept)
        if kept:
            _buffers[size] = kept
        else:
            _buffers.pop(size, None)
    return held
