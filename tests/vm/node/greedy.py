"""What a greedy pod runs: `python3 -m node.greedy grow|thrash MIB|fork`. It prints what it holds as it goes."""
import ctypes
import itertools
import mmap
import signal
import sys
import time
from pathlib import Path

MIB = 1 << 20
# The pod's own files, which compete with the daemons' code for the cache.
DATA = Path("/var/cache/greedy")
DATA_MIB = 128
_CLONE_VM = 0x100
_STACK_BYTES = 4096

_heap: list[mmap.mmap] = []


def _take(mib: int) -> None:
    _heap.append(mmap.mmap(-1, mib * MIB, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE))


def _held_mib() -> int:
    return sum(map(len, _heap)) // MIB


def _available_mib() -> int:
    return int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]) // 1024


def grow() -> None:
    """Slowly once memory is short, so that the daemons have to run meanwhile."""
    while True:
        short = _available_mib() < 256
        _take(4 if short else 64)
        print(_held_mib(), flush=True)
        time.sleep(0.15 if short else 0)


def thrash(mib: int) -> None:
    """Holds so much, and goes round and round a file that does not fit beside it."""
    while _held_mib() < mib:
        _take(min(64, mib - _held_mib()))
    print(mib, flush=True)
    with DATA.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        for offset in itertools.cycle(range(0, len(data), mmap.PAGESIZE)):
            data[offset]


def fork() -> None:
    """Takes every process id that it can, and each one that comes free.

    The children share its memory and sleep, since thousands of real copies would take an emulator minutes.
    """
    libc = ctypes.CDLL(None)
    most = int(Path("/proc/sys/kernel/threads-max").read_text())
    stacks = ctypes.create_string_buffer(_STACK_BYTES * most)
    children = told = 0
    while True:
        top = ctypes.c_void_p(ctypes.addressof(stacks) + _STACK_BYTES * (children + 1))
        if libc.clone(libc.pause, top, _CLONE_VM | signal.SIGCHLD, None) > 0:
            children += 1
            continue
        if children != told:
            print(told := children, flush=True)
        time.sleep(0.02)


if __name__ == "__main__":
    if sys.argv[1] == "thrash":
        thrash(int(sys.argv[2]))
    else:
        {"grow": grow, "fork": fork}[sys.argv[1]]()
