"""Simulated history: replaying hours through the store, and copying finished ones to other days."""

import os
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from harness import host
from harness.profctl import Profctl

EPOCH_S = 1735689600  # MODEL_EPOCH_NS in sim/model.h
HOUR_S = 3600
HOUR_NS = HOUR_S * 10**9
# The tables whose ids are a segment's id times 2^32, plus a number.
OWNED_TABLES = ("stack", "context", "counts", "summary")


@dataclass
class Replay:
    """What simulate-host fed to the store, and what that cost."""

    self_samples: Counter[str] = field(default_factory=Counter)
    figures: dict[str, int] = field(default_factory=dict)


def simulate(state: Path, since: float, until: float, **settings: object) -> Replay:
    """The host is busy between two hours of the month. For `settings`, run simulate-host."""
    state.mkdir(exist_ok=True)
    settings.update(since=f"{round(since * HOUR_S)}s", until=f"{round(until * HOUR_S)}s")
    words = [f"{key.replace('_', '-')}={value}" for key, value in settings.items()]
    replay = Replay()
    for line in host.run(host.BUILD / "simulate-host", state, *words).stdout.splitlines():
        key, value, *name = line.split(maxsplit=2)
        if name:
            replay.self_samples[name[0]] = int(value)
        else:
            replay.figures[key] = int(value)
    return replay


def push(state: Path, url: str, *options: str) -> None:
    """With no daemon, profctl takes the database that lies beside the socket."""
    Profctl(state)("push", url, "--config", os.devnull, *options)


def pin_shared_rows(state: Path) -> None:
    """Keeps clean-up from removing the frames and names that later copies will refer to."""
    with closing(sqlite3.connect(state / "profd.db")) as db, db:
        for table in ("string", "cgroup", "object", "frame"):
            db.execute(f"UPDATE {table} SET used_s = ?", [2 * EPOCH_S])


def copy_rows(db: sqlite3.Connection, table: str, where: str, **changes: str) -> None:
    columns = [row[1] for row in db.execute(f"PRAGMA main.table_info({table})")]
    values = ", ".join(changes.get(column, column) for column in columns)
    db.execute(f"INSERT INTO main.{table} SELECT {values} FROM origin.{table} WHERE {where}")


def copy_hours(origin: Path, state: Path, first: int, count: int, to: int) -> None:
    """Copies `count` hours from `first` on, with their processes, into the last run of `state`.

    Both databases descend from one, so they agree on frames, strings and the running services."""
    since_ns = EPOCH_S * 10**9 + first * HOUR_NS
    in_hours = f"BETWEEN {since_ns} AND {since_ns + count * HOUR_NS - 1}"
    times = {
        column: f"{column} + {(to - first) * HOUR_NS}"
        for column in ("since_ns", "until_ns", "start_ns", "end_ns")
    }
    with closing(sqlite3.connect(state / "profd.db")) as db, db:
        db.execute("ATTACH ? AS origin", [str(origin / "profd.db")])
        db.execute("PRAGMA synchronous = OFF")
        segment, processes, run = db.execute(
            "SELECT last_segment, last_process, (SELECT max(id) FROM main.run) FROM main.meta"
        ).fetchone()
        services = "(SELECT id FROM origin.process WHERE span_class = 0)"
        process = f"iif(process IN {services}, process, process + {processes})"

        hours = f"SELECT id FROM origin.segment WHERE since_ns {in_hours} ORDER BY since_ns"
        for (old,) in db.execute(hours).fetchall():
            segment += 1
            copy_rows(db, "segment", f"id = {old}", id=f"{segment}", run=f"{run}", **times)
            for table in OWNED_TABLES:
                copy_rows(
                    db, table, f"id BETWEEN {old << 32} AND {(old + 1 << 32) - 1}",
                    id=f"id + {segment - old << 32}", process=process, **times,
                )
        ended = f"span_class IN {tuple(range(1, 13))} AND start_ns {in_hours} ORDER BY id"
        copy_rows(db, "process", ended, id=f"id + {processes}", run=f"{run}", **times)
        db.execute(
            "UPDATE main.meta SET last_segment = ?,"
            " last_process = max(last_process, (SELECT max(id) FROM main.process))", [segment],
        )
