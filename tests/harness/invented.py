"""Snapshots whose content is made up, for when a test needs exact counts or a great many stacks."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from .profctl import Profctl

PERIOD_NS = 1_000_000
DURATION_NS = 10**10
FIRST_PID = 100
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
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.frames: dict[str, bytes] = {}
        self.segment, self.since_ns = db.execute("SELECT id, since_ns FROM segment").fetchone()
        for table in REPLACED:
            db.execute(f"DELETE FROM {table}")
        for table in ("segment", "run"):
            db.execute(f"UPDATE {table} SET until_ns = since_ns + {DURATION_NS}")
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

    def frame(self, name: str) -> bytes:
        if name not in self.frames:
            address = 16 * (len(self.frames) + 1)
            self.frames[name] = self.insert(
                "frame", object=self.kernel if name.endswith(KERNEL_SUFFIX) else self.user,
                address=address, function=address,
                name=self.string(name.removesuffix(KERNEL_SUFFIX)),
            ).to_bytes(3, "big")
        return self.frames[name]

    def process(self, index: int, process: Process) -> None:
        comm, number, pid = self.string(process.comm), index + 1, FIRST_PID + index
        self.insert(
            "process", id=number, run=1, parent=0 if process.parent is None else process.parent + 1,
            pid=pid, uid=0, comm=comm, exe=comm, cgroup=0, state=PROCESS_EXITED, status=0,
            span_class=0, start_ns=self.since_ns + int(process.start * DURATION_NS),
            end_ns=self.since_ns + int(process.end * DURATION_NS),
            arguments=process.comm.encode(errors="replace").decode(),
        )
        self.insert("session_process", session=self.segment, process=number)
        self.insert(
            "context", id=(self.segment << 32) + number, process=number, tid=pid, uid=0,
            thread=comm, comm=comm, exe=comm, cgroup=0, period_ns=PERIOD_NS,
        )

    def sample(self, index: int, sample: Sample) -> None:
        rowid = (self.segment << 32) + index + 1
        frames = [self.frame(name) for name in reversed(sample.calls) if name != CUT]
        self.insert(
            "stack", id=rowid, ending=STACK_CUT_COPY if CUT in sample.calls else STACK_COMPLETE,
            depth=len(frames), frames=b"".join(frames),
        )
        self.insert(
            "sample", id=rowid, offset_ns=int(sample.time * DURATION_NS),
            context=sample.process + 1, stack=index + 1, weight=sample.count,
        )


def invent(path: Path, processes: Sequence[Process], samples: Sequence[Sample]) -> Path:
    """Records a real snapshot, so as to have today's schema, and replaces what is in it."""
    Profctl(path.parent)("record", "-o", path, "--", "true")
    with closing(sqlite3.connect(path)) as db, db:
        inventor = Inventor(db)
        for index, process in enumerate(processes):
            inventor.process(index, process)
        for index, sample in enumerate(samples):
            inventor.sample(index, sample)
    return path
