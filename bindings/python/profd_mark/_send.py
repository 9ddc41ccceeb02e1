"""One mark is one datagram, laid out as in <profd/mark.h>."""

import os
import socket
import struct
import sys
import threading
import time

BEGIN, END = 1, 2

_VERSION = 1
_HEADER = struct.Struct("=BBHiQII")  # version, kind, flags, tid, time, stream, sequence
_NAME_MAX_BYTES = 255
# Half of the 10 ms promised; the rest is for waking up.
_WAIT_S = 0.005
_DEFAULT_SOCKET = "/run/profd/marks"
_UINT32_MASK = 0xFFFFFFFF


class _Thread(threading.local):
    tid = 0
    sequence = 0
    # The last mark found no room. A stopped daemon costs a thread one wait, not one a mark.
    stalled = False


_thread = _Thread()


def encode(name: str) -> bytes:
    try:
        encoded = name.encode(errors="surrogateescape")  # file names come out as they went in
    except UnicodeEncodeError:
        encoded = name.encode(errors="backslashreplace")
    return encoded[:_NAME_MAX_BYTES]


def _next_header(kind: int) -> bytes:
    tid = threading.get_native_id()
    if _thread.tid != tid:  # the thread's first mark, or the first since a fork
        _thread.tid, _thread.sequence = tid, 0
    _thread.sequence = (_thread.sequence + 1) & _UINT32_MASK
    now_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    return _HEADER.pack(
        _VERSION, kind, 0, tid, now_ns, id(_thread) & _UINT32_MASK, _thread.sequence
    )


def send(kind: int, name: bytes) -> None:
    path = os.environ.get("PROFD_MARK_SOCKET", _DEFAULT_SOCKET)
    if not path or not name or sys.platform != "linux":
        return
    try:
        # A socket a mark leaves none for the program to close, or for a fork to share.
        channel = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    except OSError:
        _next_header(kind)  # the gap tells the daemon of the loss
        return
    with channel:
        try:
            channel.connect(path)
        except OSError:
            return
        try:
            channel.settimeout(0 if _thread.stalled else _WAIT_S)
            channel.send(_next_header(kind) + name, socket.MSG_NOSIGNAL)
            _thread.stalled = False
        except OSError:
            _thread.stalled = True
