"""Sees, through inotify, every write to a cgroup or to systemd's runtime drop-ins, whoever makes it."""
import ctypes
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .cgroups import HIERARCHIES
from .commands import systemctl
from .coreward import DROP_INS

_IN_MODIFY, _IN_MOVED_TO, _IN_CREATE, _IN_DELETE = 0x2, 0x80, 0x100, 0x200
_EVENT_HEADER = struct.Struct("iIII")
# The kernel itself signals on these.
_NOTIFICATION_FILES = (".events", ".events.local")
_TRANSIENT_UNITS = Path("/run/systemd/transient")

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), "inotify")
    return result


def watch(file: Path) -> int:
    """A descriptor that becomes readable when the file is written."""
    inotify = _checked(_libc.inotify_init1(os.O_CLOEXEC))
    _checked(_libc.inotify_add_watch(inotify, bytes(file), _IN_MODIFY))
    return inotify


def _wait_for_systemd() -> None:
    """It writes cgroup files after it has answered a request, but before it takes the next."""
    systemctl("show", "--property=Version")


def _drain(inotify: int) -> Iterator[tuple[int, str]]:
    try:
        events = os.read(inotify, 1 << 20)
    except BlockingIOError:
        return
    offset = 0
    while offset < len(events):
        watch, _, _, length = _EVENT_HEADER.unpack_from(events, offset)
        offset += _EVENT_HEADER.size + length
        yield watch, events[offset - length:offset].rstrip(b"\0").decode()


@contextmanager
def recorded() -> Iterator[set[str]]:
    """When the block ends, the set holds every path written, created or removed, even with an unchanged value."""
    written: set[str] = set()
    DROP_INS.mkdir(exist_ok=True)
    _wait_for_systemd()
    inotify = _checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
    try:
        mask = _IN_MODIFY | _IN_MOVED_TO | _IN_CREATE | _IN_DELETE
        folders = {_checked(_libc.inotify_add_watch(inotify, folder.encode(), mask)): folder
                   for top in (*HIERARCHIES, DROP_INS, _TRANSIENT_UNITS) for folder, _, _ in os.walk(top)}
        yield written
        _wait_for_systemd()
        written.update(f"{folders.get(watch, 'queue overflow')}/{name}" for watch, name in _drain(inotify)
                       if not name.endswith(_NOTIFICATION_FILES))
    finally:
        os.close(inotify)
