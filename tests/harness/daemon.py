"""A profd with a socket and state of its own."""

import itertools
import os
import select
import signal
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

from .host import BUILD, DEADLINE_S, Word, is_isolated, process_state, wait_until, words
from .profctl import Profctl, Recording

CREDENTIALS = struct.Struct("iII")


class Daemon:
    """Runs inside `with`, and must then exit cleanly.

    `settings` are KEY=VALUE; `wrapper` is a command that runs profd, such as unshare.
    """

    def __init__(self, directory: Path, *settings: str, wrapper: tuple[Word, ...] = ()) -> None:
        self.ctl = Profctl(directory)
        self.state = directory / "state"
        self.log = directory / "log"
        self.command = words(
            *wrapper, BUILD / "profd", "--config", os.devnull, "--socket", self.ctl.socket,
            "--state-dir", self.state, *(f"--set={setting}" for setting in settings),
        )
        self.session_names = (f"test-{number}" for number in itertools.count(1))

    def start(self) -> None:
        assert is_isolated(), "profd would record the whole host"
        address = self.ctl.directory / "notify"
        address.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify, self.log.open("a") as log:
            notify.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            notify.bind(str(address))
            address.chmod(0o666)  # the wrapper may change the user
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                env={**os.environ, "NOTIFY_SOCKET": str(address)},
            )
            self.pid = wait_until(lambda: self._ready_pid(notify), "profd is ready")

    def _ready_pid(self, notify: socket.socket) -> int:
        assert self.process.poll() is None, f"profd did not start:\n{self.log.read_text()}"
        if not select.select([notify], [], [], 0.1)[0]:
            return 0
        message, extras, _, _ = notify.recvmsg(4096, socket.CMSG_SPACE(CREDENTIALS.size))
        return int(CREDENTIALS.unpack(extras[0][2])[0]) if b"READY=1" in message.split() else 0

    def stop(self) -> None:
        if self.process.poll() is None:
            os.kill(self.pid, signal.SIGTERM)
        try:
            status = self.process.wait(DEADLINE_S)
        finally:
            self.process.kill()
        assert status == 0, f"profd exited with {status}:\n{self.log.read_text()}"

    def kill(self) -> None:
        self.process.kill()
        self.process.wait(DEADLINE_S)

    def __enter__(self) -> "Daemon":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def heap_bytes(self) -> int:
        """Resident memory that is neither a file's nor the ring's."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("RssAnon:")[2].split()[0]) * 1024

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Keeps profd from reading its events, as a host under load might."""
        os.kill(self.pid, signal.SIGSTOP)
        try:
            wait_until(lambda: process_state(self.pid) == "T", "profd has stopped")
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)

    @contextmanager
    def session(self, *capture: Word, hz: Word | None = 999) -> Iterator[Recording]:
        name = next(self.session_names)
        self.ctl("start", name, *(("-F", hz) if hz else ()), *capture)
        try:
            yield self.ctl.select("--session", name)
        finally:
            if self.process.poll() is not None:
                print(self.log.read_text(), file=sys.stderr)
            self.ctl("stop", name)

    def profile(self, *command: Word, hz: Word = 999, status: int = 0, **options: Any) -> Recording:
        """A command and its descendants, out of a session of the whole system around it."""
        with self.session(hz=hz) as recording:
            child = subprocess.Popen(words(*command), stdin=subprocess.DEVNULL, **options)
            assert child.wait(DEADLINE_S) == status
        return recording.where("--pid", child.pid)
