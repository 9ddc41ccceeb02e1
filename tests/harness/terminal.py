"""A command that leads a session on a pseudo-terminal, at which the test types."""

import os
import pty
import re
import select
import subprocess
import termios
from typing import Any, Self

from .host import Word, wait_until, words

ROWS, COLUMNS = 30, 100


class Terminal:
    """Takes the options of Popen. The end of `with` kills the command."""

    def __init__(self, *command: Word, **options: Any) -> None:
        self.master, self.slave = pty.openpty()
        termios.tcsetwinsize(self.slave, (ROWS, COLUMNS))
        self.first_modes = self.modes()
        self.shown, self.expected = b"", 0
        self.process = subprocess.Popen(
            words("setsid", "--ctty", *command),
            stdin=self.slave, stdout=self.slave, stderr=self.slave, **options,
        )

    def modes(self) -> list[Any]:
        return termios.tcgetattr(self.slave)

    def type(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def expect(self, pattern: str) -> re.Match[bytes]:
        """Waits for output that matches, after what the last call matched."""
        def search() -> re.Match[bytes] | None:
            has_ended = self.process.poll() is not None
            while not (match := wanted.search(self.shown, self.expected)):
                if not select.select([self.master], [], [], 1)[0]:
                    assert not has_ended, f"it ended without {pattern!r}: {self.shown!r}"
                    break
                self.shown += os.read(self.master, 65536)
            return match

        wanted = re.compile(pattern.encode(), re.DOTALL)
        match = wait_until(search, f"the terminal shows {pattern!r}")
        assert match
        self.expected = match.end()
        return match

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)
