"""Interactive bash and zsh on a terminal, with the project's completion loaded."""

import os
import pty
import re
import select
import shlex
import subprocess
from pathlib import Path
from typing import Any

from .host import BUILD, TESTS, wait_until

SCRIPTS = shlex.quote(str(TESTS.parent / "packaging/completion"))
# Each binds Ctrl-T to show the line between two control characters, and to clear it.
SHELLS = {
    "bash": (
        ("bash", "--norc", "--noprofile", "-i"),
        f". /usr/share/bash-completion/bash_completion; . {SCRIPTS}/profctl.bash; "
        r"""show() { printf '\2%s\3' "$READLINE_LINE"; READLINE_LINE=; }; """
        r"""bind -x '"\C-t": show'""",
    ),
    "zsh": (
        ("zsh", "-f", "-i"),
        f"fpath=({SCRIPTS} $fpath); autoload compinit; compinit -u -D; unsetopt auto_list; "
        r"""show() { printf '\2%s\3' "$BUFFER"; BUFFER=; zle reset-prompt; }; """
        "zle -N show; bindkey -e '^T' show",
    ),
}


class Shell:
    def __init__(self, name: str, directory: Path, socket: Path) -> None:
        command, setup = SHELLS[name]
        self.terminal, inside = pty.openpty()
        self.process = subprocess.Popen(
            ("setsid", "--ctty", *command),
            stdin=inside,
            stdout=inside,
            stderr=inside,
            cwd=directory,
            env={
                "PATH": f"{BUILD}:/usr/bin:/bin",
                "HOME": str(directory),
                "TERM": "xterm",
                "INPUTRC": "/dev/null",
                "PROFD_SOCKET": str(socket),
            },
        )
        os.close(inside)
        self.type(f"{setup}; PS1=ready''.\n", rb"(ready\.)")

    def __enter__(self) -> "Shell":
        return self

    def __exit__(self, *_: Any) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)

    def type(self, keys: str, answer: bytes) -> str:
        """Waits for output that matches `answer`, and returns its group."""
        os.write(self.terminal, keys.encode())
        output = bytearray()

        def answered() -> re.Match[bytes] | None:
            while not (match := re.search(answer, bytes(output), re.DOTALL)):
                if not select.select([self.terminal], [], [], 1)[0]:
                    break
                output.extend(os.read(self.terminal, 65536))
            return match

        match = wait_until(answered, f"the shell answers {keys!r}")
        assert match
        return match[1].decode()

    def complete(self, line: str) -> str:
        """The line after one press of Tab."""
        return self.type(f"{line}\t\x14", rb"\x02([^\x03]*)\x03.*ready\.")
