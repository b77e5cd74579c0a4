"""Each round fills memory that the process has never had. Baton gets a new pool for each."""

import contextlib
import ctypes
import mmap
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from contender import answer_rounds

import baton

SIZE = 512 << 20
HUGE_PAGE = 2 << 20
MAP_FIXED, MADV_COLLAPSE = 0x10, 25


def time_once(make: Callable[[], Any]) -> list[float]:
    """`make` gives an array of ones. Letting go of that is not timed."""
    # A hypervisor takes back memory that has lain free, which would then be slow for any contender.
    np.ones(SIZE * 5 // 4, np.uint8)
    start = time.perf_counter()
    array = make()
    elapsed = time.perf_counter() - start
    assert len(array) == SIZE and array[:: mmap.PAGESIZE].all()
    return [elapsed * 1e6]


def filled(array: Any) -> Any:
    array.fill(1)
    return array


def read(array: Any) -> Any:
    assert array[:: mmap.PAGESIZE].all()
    return array


def time_shared_memory(has_huge_pages: bool) -> list[float]:
    """With huge pages it is the kernel's floor for one thread, which has to know that it fills."""
    file = os.memfd_create("floor")
    os.ftruncate(file, SIZE)
    room = mmap.mmap(-1, SIZE + HUGE_PAGE, mmap.MAP_PRIVATE)
    start = -np.frombuffer(room, np.uint8).ctypes.data % HUGE_PAGE
    array = np.frombuffer(room, np.uint8, SIZE, start)
    place = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(SIZE)
    access = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | MAP_FIXED
    assert ctypes.CDLL(None).mmap(*place, *access, file, ctypes.c_long(0)) != -1
    os.close(file)

    def fill_by_huge_pages() -> Any:
        for at in range(0, SIZE, HUGE_PAGE):
            array[at] = 1
            with contextlib.suppress(OSError):  # As before Linux 6.1.
                room.madvise(MADV_COLLAPSE, start + at, HUGE_PAGE)
            array[at : at + HUGE_PAGE].fill(1)
        return array

    return time_once(fill_by_huge_pages if has_huge_pages else lambda: filled(array))


def time_baton_fill() -> list[float]:
    baton.stats()  # Which starts the node.
    times = time_once(lambda: filled(baton.empty(SIZE, np.uint8)))
    baton.shutdown()
    return times


class Reader(baton.Actor):
    def has_ones(self, array: Any) -> bool:
        return len(array) == SIZE and bool(array[:: mmap.PAGESIZE].all())


def time_baton_copy(source: Any) -> list[float]:
    reader = baton.spawn(Reader)
    reader.has_ones.ask(source[:1]).get()
    times = time_once(lambda: reader.has_ones.ask(source).get() and source)
    baton.shutdown()
    return times


if __name__ == "__main__":
    ones = np.ones(SIZE, np.uint8)
    answer_rounds(
        {
            "small pages": lambda: time_shared_memory(False),
            "huge pages": lambda: time_shared_memory(True),
            "numpy": lambda: time_once(lambda: filled(np.empty(SIZE, np.uint8))),
            "baton": time_baton_fill,
            "numpy copy": lambda: time_once(lambda: read(ones.copy())),
            "baton copy": lambda: time_baton_copy(ones),
        }
    )
