"""Small differences on a noisy machine: many short rounds, on a CPU set aside for the workload."""

import os
from contextlib import contextmanager
from math import sqrt
from typing import Iterator

from .report import Spread


def median_margin(spread: Spread) -> float:
    """Half the width of a 95% confidence interval for the median, whatever the distribution."""
    count = len(spread.values)
    outside = max(int(count / 2 - 0.98 * sqrt(count)), 0)
    return (spread.values[-1 - outside] - spread.values[outside]) / 2


@contextmanager
def cpu_set_aside() -> Iterator[int]:
    """Keeps this process, and those that it starts, off one CPU, unless that is the only one."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus - {max(cpus)} or cpus)
    try:
        yield max(cpus)
    finally:
        os.sched_setaffinity(0, cpus)
