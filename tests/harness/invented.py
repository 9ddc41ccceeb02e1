"""Snapshots whose content is made up, for when a test needs exact counts or a great many stacks."""

import sqlite3
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, Iterator, Sequence

from .profctl import Profctl

PERIOD_NS = 1_000_000
DURATION_NS = 10**10
FIRST_PID = 100
FUNCTION_BYTES = 16
FRAME_BYTES = 3
CUT = "[truncated]"
KERNEL_SUFFIX = "_[k]"
# As ObjectKind, StackEnd and ProcessState number them.
OBJECT_ELF, OBJECT_KERNEL = 0, 2
STACK_COMPLETE, STACK_CUT_COPY = 0, 2
PROCESS_EXITED = 1
REPLACED = ("line", "frame", "object", "stack", "context", "sample", "process", "session_process")


@dataclass
class Process:
    comm: str
    parent: int | None = None  # an index
    start: float = 0  # as a share of the recording
    end: float = 1


@dataclass
class Sample:
    process: int  # an index
    calls: Sequence[str]  # outermost first, spelled as in a folded file
    count: int = 1
    time: float = 0.5


class Inventor:
    def __init__(self, db: sqlite3.Connection, duration_ns: int) -> None:
        self.db = db
        self.duration_ns = duration_ns
        self.frames: dict[tuple[str, int], bytes] = {}
        self.functions: dict[str, tuple[int, int]] = {}  # the address, and the name's string
        self.segment, self.since_ns = db.execute("SELECT id, since_ns FROM segment").fetchone()
        for table in REPLACED:
            db.execute(f"DELETE FROM {table}")
        for table in ("segment", "run"):
            db.execute(f"UPDATE {table} SET until_ns = since_ns + {duration_ns}")
        self.user, self.kernel = (
            self.insert("object", kind=kind, path=self.string(path), build_id=0)
            for kind, path in ((OBJECT_ELF, "/invented/app"), (OBJECT_KERNEL, "[kernel]"))
        )

    def insert(self, table: str, **row: object) -> int:
        query = f"INSERT INTO {table}({','.join(row)}) VALUES({','.join('?' * len(row))})"
        return self.db.execute(query, list(row.values())).lastrowid or 0

    def string(self, text: str) -> int:
        """Lone surrogates stand for bytes that are not UTF-8."""
        query = "INSERT INTO string(hash, text) VALUES(0, CAST(? AS TEXT))"
        return self.db.execute(query, [text.encode(errors="surrogateescape")]).lastrowid or 0

    def frame(self, name: str, offset: int = 0) -> bytes:
        """A place in a function, as stacks hold it. `offset` is under FUNCTION_BYTES."""
        if name not in self.functions:
            start = FUNCTION_BYTES * (len(self.functions) + 1)
            self.functions[name] = start, self.string(name.removesuffix(KERNEL_SUFFIX))
        if (name, offset) not in self.frames:
            start, string = self.functions[name]
            self.frames[name, offset] = self.insert(
                "frame", object=self.kernel if name.endswith(KERNEL_SUFFIX) else self.user,
                address=start + offset, function=start, name=string,
            ).to_bytes(FRAME_BYTES, "big")
        return self.frames[name, offset]

    def process(self, index: int, process: Process) -> None:
        comm, number, pid = self.string(process.comm), index + 1, FIRST_PID + index
        self.insert(
            "process", id=number, run=1, parent=0 if process.parent is None else process.parent + 1,
            pid=pid, uid=0, comm=comm, exe=comm, cgroup=0, state=PROCESS_EXITED, status=0,
            span_class=0, start_ns=self.since_ns + int(process.start * self.duration_ns),
            end_ns=self.since_ns + int(process.end * self.duration_ns),
            arguments=process.comm.encode(errors="replace").decode(),
        )
        self.insert("session_process", session=self.segment, process=number)
        self.insert(
            "context", id=(self.segment << 32) + number, process=number, tid=pid, uid=0,
            thread=comm, comm=comm, exe=comm, cgroup=0, period_ns=PERIOD_NS,
        )

    def stacks(self, stacks: Iterable[tuple[bytes, bool]]) -> None:
        """Each is its frames, innermost first, and whether it is cut."""
        self.db.executemany("INSERT INTO stack VALUES(?, ?, ?, ?)", (
            (rowid, STACK_CUT_COPY if cut else STACK_COMPLETE, len(frames) // FRAME_BYTES, frames)
            for rowid, (frames, cut) in enumerate(stacks, (self.segment << 32) + 1)
        ))

    def samples(self, samples: Iterable[tuple[float, int, int, int]]) -> None:
        """Each is its time, the indexes of its process and stack, and its count."""
        self.db.executemany("INSERT INTO sample VALUES(?, ?, ?, ?, ?)", (
            (rowid, int(time * self.duration_ns), process + 1, stack + 1, count)
            for rowid, (time, process, stack, count) in enumerate(samples, (self.segment << 32) + 1)
        ))


@contextmanager
def inventing(
    path: Path, processes: Sequence[Process], duration_ns: int = DURATION_NS
) -> Iterator[Inventor]:
    """Records a real snapshot, so as to have today's schema, and replaces what is in it."""
    Profctl(path.parent)("record", "-o", path, "--", "true")
    with closing(sqlite3.connect(path)) as db, db:
        inventor = Inventor(db, duration_ns)
        for index, process in enumerate(processes):
            inventor.process(index, process)
        yield inventor


def invent(path: Path, processes: Sequence[Process], samples: Sequence[Sample]) -> Path:
    with inventing(path, processes) as inventor:
        inventor.stacks([
            (b"".join(inventor.frame(name) for name in reversed(each.calls) if name != CUT),
             CUT in each.calls)
            for each in samples
        ])
        inventor.samples((each.time, each.process, n, each.count) for n, each in enumerate(samples))
    return path
