"""Opening an HTML report of 100,000 distinct stacks and 10,000 processes in Chromium."""

import random
import statistics
import time
from pathlib import Path
from typing import Callable

from harness.browser import Browser
from harness.invented import Process, Sample, invent
from harness.profctl import Profctl

from .report import Report, Target

STACKS, PROCESSES, FUNCTIONS = 100_000, 10_000, 20_000
RUNS = 5
OPEN_LIMIT_S = 2
STEPS = {"invert": "i", "split by process": "p", "show the table": "2", "show the timeline": "3"}


def large_snapshot(path: Path) -> Path:
    """Each stack leaves an earlier one part of the way down, as those of a compiler do."""
    chance = random.Random(1)
    names = [f"module{n % 97}::function_{n}" for n in range(FUNCTIONS)]
    stacks: list[tuple[str, ...]] = [("_start", "main", *names[:16])]
    while len(stacks) < STACKS:
        earlier = chance.choice(stacks)
        shared = earlier[:chance.randint(len(earlier) * 2 // 3, len(earlier))]
        stacks.append((*shared, *chance.choices(names, k=chance.randint(2, 8))))
    assert len(set(stacks)) == STACKS

    processes = [Process("make")] + [
        Process(f"cc{n % 50}", n - 1 if n % 4 else 0, n / PROCESSES, (n // 4 + 1) * 4 / PROCESSES)
        for n in range(1, PROCESSES)
    ]
    samples = [
        Sample(n * PROCESSES // STACKS, calls, time=n / STACKS) for n, calls in enumerate(stacks)
    ]
    return invent(path, processes, samples)


def timed(action: Callable[..., object], *arguments: object) -> float:
    start = time.monotonic()
    action(*arguments)
    return time.monotonic() - start


def run(directory: Path) -> Report:
    page = directory / "report.html"
    save_s = timed(Profctl(directory), "save", page, "-i", large_snapshot(directory / "a.profd"))
    times: dict[str, list[float]] = {name: [] for name in ("open", *STEPS)}
    with Browser() as browser:
        for _ in range(RUNS):
            times["open"].append(browser.open(page, fresh=True))
            assert f"{STACKS:,} samples" in browser.text("#view-flame .statusbar")
            browser.press("1")
            for name, key in STEPS.items():
                times[name].append(timed(browser.press, key))

    open_s = statistics.median(times["open"])
    return Report(
        [["", "median", "worst"]] + [
            [name, f"{statistics.median(each):.2f} s", f"{max(each):.2f} s"]
            for name, each in times.items()
        ],
        [Target("open", f"{open_s:.2f} s", f"under {OPEN_LIMIT_S} s", open_s < OPEN_LIMIT_S)],
        [f"The file is {page.stat().st_size / 1e6:.1f} MB, and took {save_s:.1f} s to save."],
    )
