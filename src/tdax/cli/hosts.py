"""Hosts that share a study. Results travel through a folder, so they only wait for each other."""

import contextlib
import os
import re
import signal
import socket
import threading
import time
import uuid
from typing import Self

from tdax.core.errors import InputError

_MEETING_SECONDS = 300
_HELLO, _DONE = b"tdax", b"."


class Hosts:
    """Host 0 holds a connection to each of the others. One that closes early stops them all.

    `batch` is the same on all of them, and tells this command's results from older ones.
    """

    def __init__(self, count: int, index: int, address: tuple[str, int]) -> None:
        self.count, self.index, self.lost = count, index, False
        try:
            self._peers = [_connect(address)] if index else _accept(address, count - 1)
        except OSError as error:
            raise InputError(
                f"the hosts did not meet at {address[0]}:{address[1]}: {error}; "
                "start all of them within five minutes, on a free port of host 0"
            ) from None
        self.batch = uuid.uuid4().hex
        if index:
            self.batch = _receive(self._peers[0], len(self.batch)).decode(errors="replace")
            if not self.batch.isalnum():
                raise InputError("host 0 stopped before the hosts had met; see its message")
        for peer in [] if index else self._peers:
            peer.sendall(self.batch.encode())
        self._watchers = [
            threading.Thread(target=self._watch, args=[peer], daemon=True) for peer in self._peers
        ]

    @classmethod
    def join(cls, count: int | None, index: int | None, coordinator: str | None) -> Self | None:
        if count is None and index is None and coordinator is None:
            return None
        found = re.fullmatch(r"\[?(.+?)\]?:(\d+)", coordinator or "")
        if count is None or index is None or not (0 <= index < count and found):
            raise InputError(
                "several hosts need --hosts N, --host from 0 to N-1 and --coordinator ADDRESS:PORT"
            )
        if not 0 < int(found[2]) < 2**16:
            raise InputError(f"the port of --coordinator must lie from 1 to 65535, not {found[2]}")
        return cls(count, index, (found[1], int(found[2])))

    def watch(self) -> None:
        """From now on, the loss of a host sets `lost` and sends this process SIGTERM."""
        for watcher in self._watchers:
            watcher.start()

    def _watch(self, peer: socket.socket) -> None:
        # A machine that loses power closes nothing. These notice it within a minute.
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL", "TCP_KEEPCNT"):
            if hasattr(socket, name):
                peer.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), 7)
        if _receive(peer, len(_DONE)) != _DONE and not self.lost:
            self.lost = True
            os.kill(os.getpid(), signal.SIGTERM)

    def finish(self) -> None:
        """Returns once every host has stored its share."""
        # Host 0 hears from all before it answers. A watcher notices a host that cannot hear.
        for watcher in [] if self.index else self._watchers:
            watcher.join()
        for peer in [] if self.lost else self._peers:
            with contextlib.suppress(OSError):
                peer.sendall(_DONE)
        for watcher, peer in zip(self._watchers, self._peers, strict=True):
            watcher.join()
            peer.close()


def _receive(peer: socket.socket, size: int) -> bytes:
    try:
        return peer.recv(size, socket.MSG_WAITALL)
    except OSError:
        return b""


def _accept(address: tuple[str, int], count: int) -> list[socket.socket]:
    peers: list[socket.socket] = []
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    with socket.create_server(address, family=family) as server:
        server.settimeout(_MEETING_SECONDS)
        while len(peers) < count:
            peer = server.accept()[0]
            peer.settimeout(5)
            if _receive(peer, len(_HELLO)) == _HELLO:
                peer.settimeout(None)
                peers.append(peer)
            else:
                peer.close()
    return peers


def _connect(address: tuple[str, int]) -> socket.socket:
    deadline = time.monotonic() + _MEETING_SECONDS
    while True:
        try:
            peer = socket.create_connection(address)
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
        else:
            peer.sendall(_HELLO)
            return peer
