"""a simulated 30 days on 64 busy CPUs at 19 Hz, through the real store and its clean-up"""

import shutil
import time
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from harness.host import Word
from harness.profctl import Profctl

from .report import Report, Target
from .simulated import EPOCH_S, HOUR_S, copy_hours, pin_shared_rows, simulate
from .usage import MB, children_cpu_s

CPUS, HZ = 64, 19
DAY = 24  # all times here are hours of the month
MONTH = 30 * DAY
RAW_HOURS = 48  # the age at which history is rolled up
MAX_SIZE = 1024 * MB
COPY_HOURS = 8  # thinned hours copied between two clean-ups
SPIKE_HOUR, SPIKE_MINUTE = 11 * DAY + 3, 10
QUERY_RUNS = 3
TOP_FUNCTIONS = 20
UNLIMITED = {"max_size": 0, "max_age": 0}


def size_bytes(state: Path) -> int:
    return sum(path.stat().st_size for path in state.iterdir())


@dataclass
class Answer:
    json: Any
    wall_s: float
    cpu_s: float

    def target(self, name: str, limit_s: float) -> Target:
        measured = f"{self.wall_s:.2f} s ({self.cpu_s:.2f} s CPU)"
        return Target(name, measured, f"under {limit_s} s", self.wall_s < limit_s)


def top(state: Path, since: float, until: float, *options: Word) -> Answer:
    """The quickest of a few runs."""
    bounds = [f"@{EPOCH_S + round(hour * HOUR_S)}" for hour in (since, until)]
    answers = []
    for _ in range(QUERY_RUNS):
        wall_s, cpu_s = time.monotonic(), children_cpu_s()
        json = Profctl(state).json(
            "top", "-i", "profd.db", "--since", bounds[0], "--until", bounds[1], *options
        )
        answers.append(Answer(json, time.monotonic() - wall_s, children_cpu_s() - cpu_s))
    return min(answers, key=lambda answer: answer.wall_s)


class Month:
    """Builds the month in `state`, oldest hour first, and keeps the truth about it."""

    def __init__(self, directory: Path) -> None:
        self.raw, self.thinned, self.state = (directory / n for n in ("raw", "thinned", "month"))
        self.replays = [
            simulate(self.raw, hour, hour + 1, **UNLIMITED) for hour in range(DAY)
        ]
        self.originals = [replay.self_samples for replay in self.replays]
        self.truth: Counter[str] = sum(self.originals, Counter())
        self.clock = DAY
        self.idle(self.raw, DAY + 1, **UNLIMITED)
        pin_shared_rows(self.raw)
        shutil.copytree(self.raw, self.thinned)
        self.idle(self.thinned, DAY + RAW_HOURS + 2, **UNLIMITED)
        self.rolled_bytes = size_bytes(self.thinned)
        # In steps, as a day would be over a month; all at once, it would be deleted instead.
        max_size = self.rolled_bytes * 5 // 4
        while max_size > MAX_SIZE // 30:
            max_size = max(max_size * 95 // 100, MAX_SIZE // 30)
            self.idle(self.thinned, self.clock, max_size=max_size)
        shutil.copytree(self.thinned, self.state)
        self.filled = DAY

    def idle(self, state: Path, until: int, **settings: object) -> None:
        until = max(until, self.clock)
        settings.update(idle_until=f"{until}h")
        self.replays.append(simulate(state, self.clock, self.clock, **settings))
        self.clock = until

    def copy(self, origin: Path, until: int, batch: int) -> None:
        while self.filled < until:
            first = self.filled % DAY
            count = min(batch, until - self.filled, DAY - first)
            self.idle(self.state, self.filled + count)
            copy_hours(origin, self.state, first, count, self.filled)
            for original in self.originals[first:first + count]:
                self.truth.update(original)
            self.filled += count

    def simulate_hour(self, **settings: object) -> None:
        self.replays.append(simulate(self.state, self.filled, self.filled + 1, **settings))
        self.truth.update(self.replays[-1].self_samples)
        self.clock = self.filled = self.filled + 1

    def greatest(self, figure: str) -> int:
        return max(replay.figures[figure] for replay in self.replays)


def steady_bytes_per_core_day(state: Path, cpus: int) -> float:
    simulate(state, 0, DAY, cpus=cpus, services=1, short=0, **UNLIMITED)
    simulate(state, DAY, DAY, idle_until=f"{DAY + RAW_HOURS + 2}h", services=1, **UNLIMITED)
    return size_bytes(state) / cpus


def tenfold_slowdown(month: Month, state: Path) -> float:
    """The CPU time of a query on the first day with ten more days stored, over that without."""
    shutil.copytree(month.thinned, state)
    simulate(state, month.clock, month.clock, idle_until=f"{11 * DAY}h", **UNLIMITED)
    for day in range(1, 11):
        copy_hours(month.thinned, state, 0, DAY, day * DAY)
    # In turns, so that a noisy spell falls on both.
    turns = [[top(each, 3, 4).cpu_s for each in (month.thinned, state)] for _ in range(QUERY_RUNS)]
    shutil.rmtree(state)
    return min(among for _, among in turns) / min(alone for alone, _ in turns)


def hours_into_month(timestamp: str) -> float:
    return (datetime.fromisoformat(timestamp).timestamp() - EPOCH_S) / HOUR_S


def truth_targets(month: Month, whole: Answer) -> list[Target]:
    fed, shown = CPUS * HZ * HOUR_S * MONTH, whole.json["samples"]
    assert fed == month.truth.total()
    rows = {row["name"]: row["self_samples"] for row in whole.json["rows"]}
    error = max(
        abs(rows.get(name, 0) - samples) * 100 / fed
        for name, samples in month.truth.most_common(TOP_FUNCTIONS)
    )
    oldest = hours_into_month(whole.json["source"]["since"])
    gaps = len(whole.json["source"]["gaps"])
    return [
        Target("oldest data", f"hour {oldest:.0f}, {gaps} gaps", "hour 0", oldest == gaps == 0),
        Target("samples", f"{shown}", f"{fed}", shown == fed),
        Target(f"worst share, top {TOP_FUNCTIONS}", f"{error:.2f} points off", "0.5", error <= 0.5),
    ]


def spike_targets(state: Path) -> list[Target]:
    """The host is always fully busy, so the spike is that of a unit, not of the total."""
    def busiest(answer: Answer) -> float:
        _, name = max((row["self_samples"], row["name"]) for row in answer.json["rows"])
        return hours_into_month(name)

    options = ("--unit", "runaway.service", "--by", "time", "--step")
    hours = top(state, 0, MONTH, *options, "1h")
    hour = busiest(hours)
    minute = (busiest(top(state, hour, hour + 1, *options, "5min")) - hour) * 60
    found = (hour, round(minute)) == (SPIKE_HOUR, SPIKE_MINUTE)
    return [
        Target("spike, hour:minute", f"{hour:.0f}:{minute:02.0f}",
               f"{SPIKE_HOUR}:{SPIKE_MINUTE}", found),
        hours.target("top --by time, month", 3),
    ]


def run(directory: Path) -> Report:
    started_s = time.monotonic()
    month = Month(directory)
    slowdown = tenfold_slowdown(month, directory / "tenfold")
    month.copy(month.thinned, SPIKE_HOUR, COPY_HOURS)
    month.simulate_hour(spike=f"{SPIKE_HOUR}h {SPIKE_MINUTE}min")
    month.copy(month.thinned, MONTH - RAW_HOURS, COPY_HOURS)
    month.copy(month.raw, MONTH - 1, 1)
    month.simulate_hour()

    whole = top(month.state, 0, MONTH)
    peak = month.greatest("peak_bytes")
    steady = steady_bytes_per_core_day(directory / "steady", 2) / MB
    targets = [
        Target("peak size", f"{peak / MB:.0f} MB", "1024 MB or less", peak <= MAX_SIZE),
        *truth_targets(month, whole),
        *spike_targets(month.state),
        Target("steady service, a core-day", f"{steady:.2f} MB", "5 MB or less", steady <= 5),
        top(month.state, MONTH - 1.39, MONTH - 0.39).target("top, recent hour", 0.3),
        top(month.state, 3.61, 4.61).target("top, old hour", 0.3),
        whole.target("top, month", 3),
        Target("CPU of top, 10x data around it", f"{slowdown:.2f}x", "1.25x or less",
               slowdown <= 1.25),
    ]
    table = [
        ["", "measured"],
        ["state directory at the end, MB", f"{size_bytes(month.state) / MB:.0f}"],
        ["a raw hour, MB", f"{size_bytes(month.raw) / DAY / MB:.2f}"],
        ["a rolled-up hour, MB", f"{month.rolled_bytes / DAY / MB:.2f}"],
        ["a thinned hour, MB", f"{size_bytes(month.thinned) / DAY / MB:.2f}"],
        ["longest clean-up step, CPU ms", f"{month.greatest('longest_step_cpu_ns') / 1e6:.1f}"],
        ["longest clean-up step, wall ms", f"{month.greatest('longest_step_wall_ns') / 1e6:.1f}"],
        ["this benchmark, wall s", f"{time.monotonic() - started_s:.0f}"],
        ["this benchmark, CPU s", f"{children_cpu_s() + time.process_time():.0f}"],
    ]
    method = (
        "The first day, the spike's hour and the last hour are replayed sample by sample. The\n"
        "store thins the first day to fit a thirtieth of 1G. Other hours are copies of these,\n"
        f"made inside the database in order of time: thinned or, for the last {RAW_HOURS}, raw.\n"
        "The store's clean-up runs between copies, with the default limits. Copies repeat one\n"
        "day's error from thinning, where a real month would average thirty.\n"
        "The steady service is a day of one program on 2 CPUs, and its size the whole database's.\n"
        f"Query times are the best of {QUERY_RUNS}, with the database in the page cache."
    )
    return Report(table, targets, [method])
