"""A socket by which processes on the writer's own machine detect it and wake it without delay.

It is a Unix socket in Linux's abstract namespace, so it has no file and no network address, and
the kernel closes it when the process dies. Datagrams carry no data: requests are files in the
run's directory, under that directory's permissions.
"""

import contextlib
import os
import socket
import threading
import weakref
from pathlib import Path

_open_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def get_socket_namespace() -> str:
    """Return an id of the processes that share abstract socket names, or "" if unavailable."""
    try:
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text("ascii").strip()
        # Virtual machines that were restored from one snapshot share a boot id.
        return f"{socket.gethostname()}/{boot_id}/{Path('/proc/self/ns/net').readlink()}"
    except OSError:
        return ""


class WakeupSocket:
    """The writer's end. Where it cannot be bound, `namespace` is empty and only `wake` wakes it."""

    def __init__(self, token: str) -> None:
        self.namespace = get_socket_namespace()
        self._token = token
        self._event = threading.Event()
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        _open_sockets.add(self._socket)
        self.close = weakref.finalize(self, self._socket.close)
        try:
            self._socket.bind(_get_address(token))
        except OSError:
            self.namespace = ""

    def wait(self, timeout: float) -> None:
        """Block until a wake-up, or for `timeout` seconds."""
        if not self.namespace:
            self._event.wait(timeout)
            self._event.clear()
            return
        self._socket.settimeout(timeout)
        with contextlib.suppress(OSError):
            self._socket.recv(1)

    def wake(self) -> None:
        """End a `wait` in another thread."""
        self._event.set()
        send_wakeup(self._token, self.namespace)


def send_wakeup(token: str, namespace: str) -> bool | None:
    """Wake a writer. Return whether its socket is open, or None if this process cannot tell."""
    if not namespace or namespace != get_socket_namespace():
        return None
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(b"\0", socket.MSG_DONTWAIT, _get_address(token))
    except ConnectionRefusedError:
        return False
    except BlockingIOError:
        # The queue is full, as when the writer is suspended.
        return True
    except OSError:
        return None
    return True


def _get_address(token: str) -> str:
    return f"\0islands-{token}"


def _close_inherited_sockets() -> None:
    """A forked child that outlives the writer must not make it appear alive."""
    for inherited in _open_sockets:
        inherited.close()


os.register_at_fork(after_in_child=_close_inherited_sockets)
