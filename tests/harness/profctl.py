"""profctl, and the recorded data that it reads."""

import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator

from .host import BUILD, Result, Word, run, words
from .pprof import Pprof, read_pprof
from .readers import Callgrind, Stacks, Trace, read_callgrind, read_folded, read_trace
from .terminal import Terminal


@dataclass(frozen=True)
class Profctl:
    """Runs profctl in `directory`, against the socket there, whether or not a daemon listens."""

    directory: Path

    @property
    def socket(self) -> Path:
        return self.directory / "control"

    def options(self, env: dict[str, str] | None = None, **options: Any) -> dict[str, Any]:
        """For a command that is, or runs, this profctl. `env` adds to the environment."""
        env = {**os.environ, "PROFD_SOCKET": str(self.socket), **(env or {})}
        return {"cwd": self.directory, "env": env, **options}

    def __call__(self, *arguments: Word, **options: Any) -> Result:
        """Takes the options of run()."""
        return run(BUILD / "profctl", *arguments, **self.options(**options))

    @contextmanager
    def started(self, *arguments: Word, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
        """Takes the options of Popen. The end of `with` kills it."""
        command = words(BUILD / "profctl", *arguments)
        with subprocess.Popen(command, **self.options(**options)) as process:
            try:
                yield process
            finally:
                process.kill()

    def on_terminal(self, *arguments: Word, env: dict[str, str] | None = None) -> Terminal:
        options = self.options({"TERM": "xterm", **(env or {})})
        return Terminal(BUILD / "profctl", *arguments, **options)

    def json(self, *arguments: Word) -> Any:
        return json.loads(self("--json", *arguments).stdout)

    def sessions(self) -> dict[str, Any]:
        return {session["name"]: session for session in self.json("list")["sessions"]}

    def select(self, *selection: Word) -> "Recording":
        return Recording(self, selection)


@dataclass(frozen=True)
class Recording:
    """A source and its filters, in every view and format."""

    profctl: Profctl
    selection: tuple[Word, ...]

    def where(self, *filters: Word) -> "Recording":
        return Recording(self.profctl, self.selection + filters)

    def text(self, verb: str, *options: Word) -> str:
        return self.profctl(verb, *self.selection, *options).stdout

    def json(self, verb: str, *options: Word) -> Any:
        return self.profctl.json(verb, *self.selection, *options)

    def top(self, *options: Word, column: str = "self_samples") -> dict[str, int]:
        """One column of all rows, by name."""
        values: dict[str, int] = {}
        for row in self.json("top", *options)["rows"]:
            values[row["name"]] = values.get(row["name"], 0) + row[column]
        return values

    def processes(self, *options: Word) -> list[dict[str, Any]]:
        return list(self.json("ps", *options)["processes"])

    def save(self, name: str, *options: Word) -> Path:
        path = Path(tempfile.mkdtemp(prefix="saved-", dir=self.profctl.directory)) / name
        self.profctl("save", path, *self.selection, *options)
        return path

    def snapshot(self) -> "Recording":
        return self.profctl.select("-i", self.save("snapshot.profd"))

    def stacks(self) -> Stacks:
        return read_folded(self.save("stacks.folded"))

    def callgrind(self, inclusive: bool = False) -> Callgrind:
        return read_callgrind(self.save("callgrind.out"), inclusive)

    def pprof(self, *options: Word) -> Pprof:
        return read_pprof(self.save("profile.pb.gz", *options))

    def trace(self) -> Trace:
        return read_trace(self.save("trace.json"))
