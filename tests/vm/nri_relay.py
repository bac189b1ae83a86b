"""Passes the bytes between the runtime and a plugin on unchanged, and times each of the runtime's calls."""
import json
import os
import select
import socket
import struct
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import nri
from node.commands import wait_for

RUNTIMES_SOCKET = f"{nri.SOCKET}.runtime"
LOG = Path("/run/nri-waits")


class Wait(NamedTuple):
    """From a call until its reply, or until the connection closed without one."""
    ended: float
    seconds: float
    is_answered_creation: bool


class Calls:
    """Finds the messages about the runtime's calls in one direction of a connection."""

    def __init__(self) -> None:
        self.frames = self.messages = b""

    def feed(self, data: bytes) -> list[tuple[int, bytes]]:
        """The stream and body of each that is now whole."""
        self.frames += data
        while len(self.frames) >= 8 and len(self.frames) >= (end := 8 + int.from_bytes(self.frames[4:8])):
            if int.from_bytes(self.frames[:4]) == nri.RUNTIME_CALLS:
                self.messages += self.frames[8:end]
            self.frames = self.frames[end:]
        whole = []
        while len(self.messages) >= 10:
            size, stream = struct.unpack_from(">II", self.messages)
            if len(self.messages) < 10 + size:
                break
            whole.append((stream, self.messages[10:10 + size]))
            self.messages = self.messages[10 + size:]
        return whole


def relay(plugin: socket.socket, runtime: socket.socket) -> None:
    calls = {plugin: Calls(), runtime: Calls()}
    waiting: dict[int, tuple[float, bool]] = {}

    def end_wait(stream: int, is_answered: bool) -> None:
        began, is_creation = waiting.pop(stream)
        now = time.monotonic()
        with LOG.open("a") as log:
            print(json.dumps(Wait(now, now - began, is_answered and is_creation)), file=log)

    with suppress(ConnectionError):
        while data := (source := select.select(list(calls), [], [])[0][0]).recv(1 << 16):
            arrived = time.monotonic()
            (runtime if source is plugin else plugin).sendall(data)
            for stream, body in calls[source].feed(data):
                if source is runtime:
                    waiting[stream] = (arrived, nri.field(2, "CreateContainer") in body[:64])
                else:
                    end_wait(stream, is_answered=True)
    for stream in list(waiting):
        end_wait(stream, is_answered=False)


def serve() -> None:
    """In a process of its own that runs ahead of the others, so that it adds little to what it measures."""
    os.nice(-20)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(nri.SOCKET)
        listener.listen()
        LOG.write_text("")
        while True:
            with listener.accept()[0] as plugin, socket.socket(socket.AF_UNIX) as runtime:
                runtime.connect(RUNTIMES_SOCKET)
                relay(plugin, runtime)


class Relay:
    """Takes the place of the socket of a runtime that runs."""

    def __enter__(self) -> "Relay":
        os.rename(nri.SOCKET, RUNTIMES_SOCKET)
        self.process = subprocess.Popen([sys.executable, __file__])
        wait_for("the relay to listen", LOG.exists)
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        os.rename(RUNTIMES_SOCKET, nri.SOCKET)
        LOG.unlink()

    def waits(self) -> list[Wait]:
        return [Wait(*json.loads(line)) for line in LOG.read_text().split("\n")[:-1]]


if __name__ == "__main__":
    serve()
