"""Work that is locked to the clock, and what a recording makes of it."""

import os
import subprocess
from dataclasses import dataclass

from .host import DEADLINE_S, Word, words
from .profctl import Recording
from .workloads import workload


@dataclass
class Part:
    """Some of a process's stacks, and the kernel's count of the CPU time in them."""

    name: str
    filters: tuple[Word, ...]
    cpu_ns: int

    def error(self, recording: Recording) -> float:
        """By what share the sampled time is over the kernel's count."""
        return float(recording.where(*self.filters).json("top")["cpu_ns"] / self.cpu_ns - 1)


def run_periodic(period_ms: int, duration_ms: int) -> list[Part]:
    """Runs both modes of periodic.c at once, each on a CPU of its own if there are two."""
    cpus, program = sorted(os.sched_getaffinity(0)), workload("periodic.c")
    sleeper, alternator = (
        subprocess.Popen(
            words("taskset", "-c", cpu, program, mode, period_ms * 1000, duration_ms),
            stdout=subprocess.PIPE,
        )
        for cpu, mode in ((cpus[0], "sleeps"), (cpus[-1], "alternates"))
    )
    (_, awake_ns), (second_ns, both_ns) = (
        map(int, process.communicate(timeout=DEADLINE_S)[0].split())
        for process in (sleeper, alternator)
    )
    return [
        Part("sleeps", ("--pid", sleeper.pid, "--stack", "repeat"), awake_ns),
        Part("first", ("--pid", alternator.pid, "--stack", "first"), both_ns - second_ns),
        Part("second", ("--pid", alternator.pid, "--stack", "second"), second_ns),
    ]
