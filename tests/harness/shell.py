"""Interactive bash and zsh on a terminal, with the project's completion loaded."""

import shlex
from pathlib import Path

from .host import BUILD, TESTS
from .terminal import Terminal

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


class Shell(Terminal):
    def __init__(self, name: str, directory: Path, socket: Path) -> None:
        command, setup = SHELLS[name]
        super().__init__(*command, cwd=directory, env={
            "PATH": f"{BUILD}:/usr/bin:/bin",
            "HOME": str(directory),
            "TERM": "xterm",
            "INPUTRC": "/dev/null",
            "PROFD_SOCKET": str(socket),
        })
        self.type(f"{setup}; PS1=ready''.\n")
        self.expect(r"ready\.")

    def complete(self, line: str) -> str:
        """The line after one press of Tab."""
        self.type(f"{line}\t\x14")
        return self.expect(r"\x02([^\x03]*)\x03.*ready\.")[1].decode()
