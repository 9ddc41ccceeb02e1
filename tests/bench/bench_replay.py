"""recorded g++ samples through unwinding and the store, on one core"""

import shutil
import subprocess
from pathlib import Path

from harness import host
from harness.host import BUILD, words

from .compiles import SOURCES, compile_command
from .report import Report, Spread, Target

HZ = 999
REPEATS = 5
WANTED_PER_SECOND = 50_000


def record(directory: Path) -> Path:
    tape = directory / "tape"
    command = words(BUILD / "record-events", tape, HZ)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as recorder:
        assert recorder.stdout and recorder.stdout.readline() == b"ready\n"
        subprocess.run(words(*compile_command(directory, "g++", *SOURCES)), check=True)
    assert recorder.returncode == 0
    return tape


def replay(tape: Path, destination: str) -> list[float]:
    """The samples, the complete ones, and the seconds that they took."""
    state = tape.with_name("state")
    state.mkdir()
    figures = host.run(BUILD / "replay-events", tape, state, destination).stdout.split()
    shutil.rmtree(state)
    return [float(figure) for figure in figures]


def run(directory: Path) -> Report:
    tape = record(directory)
    table = [["into", "samples", "complete", "µs/sample", "samples/s"]]
    targets = []
    for destination in ("session", "history"):
        runs = [replay(tape, destination) for _ in range(REPEATS)]
        samples, complete, _ = runs[0]
        rate = Spread(samples / seconds for _, _, seconds in runs)
        table.append([
            destination, f"{samples:.0f}", f"{complete / samples:.1%}", f"{1e6 / rate.median:.1f}",
            f"{rate:,.0f}",
        ])
        targets.append(Target(
            f"samples/s, {destination}", f"{rate.median:,.0f}", f"{WANTED_PER_SECOND:,} or more",
            rate.median >= WANTED_PER_SECOND and complete > 0.95 * samples,
        ))
    method = (
        f"The median and range of {REPEATS} replays, each into a new database, so that all\n"
        "frames are new. The time is CPU time, with commits and checkpoints, and without\n"
        "start-up or the making of tables. Complete is a share of all samples, kernel-only too."
    )
    return Report(table, targets, [method])
