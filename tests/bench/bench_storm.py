"""a fork and exec storm, with and without profd at its default settings"""

import time
from pathlib import Path
from typing import NamedTuple

from harness import host
from harness.daemon import Daemon
from harness.workloads import Paused, workload

from .paired import cpu_set_aside, median_margin
from .report import Report, Spread, Target
from .usage import children_cpu_s, usage

ROUNDS, BURST, WARM_UP = 60, 400, 50
LONG_RUNS, LONG_BURST = 5, 6000
COMMAND = ("/bin/true", "--one", "of", "a/storm.c")


class Burst(NamedTuple):
    wall_us: float
    cpu_us: float


def burst(cpu: int, count: int) -> Burst:
    """The times are for each process."""
    command = ("taskset", "-c", cpu, workload("storm.c"), count, *COMMAND)
    wall_s, cpu_s = time.monotonic(), children_cpu_s()
    host.run(*command)
    wall_s, cpu_s = time.monotonic() - wall_s, children_cpu_s() - cpu_s
    return Burst(wall_s * 1e6 / count, cpu_s * 1e6 / count)


def warm_burst(cpu: int) -> Burst:
    burst(cpu, WARM_UP)
    return burst(cpu, BURST)


def count_recorded(profd: Daemon) -> int:
    """Those that are whole. Asking makes profd store all that it has."""
    query = "SELECT count(*) AS n FROM processes WHERE command = '{}' AND exit_code = 0"
    return int(profd.ctl.json("sql", query.format(" ".join(COMMAND)))["rows"][0]["n"])


def run(directory: Path) -> Report:
    with cpu_set_aside() as cpu:
        off, floor, on = [warm_burst(cpu)], [], []
        for _ in range(ROUNDS):
            with Paused(workload("floor.c"), "side-band", cpu):
                floor.append(warm_burst(cpu))
            with Daemon(directory):
                on.append(warm_burst(cpu))
            off.append(warm_burst(cpu))

        daemon_us = []
        with Daemon(directory) as profd:
            for _ in range(LONG_RUNS):
                before = usage(profd.pid)
                burst(cpu, LONG_BURST)
                recorded = count_recorded(profd)
                daemon_us.append((usage(profd.pid).cpu_s - before.cpu_s) * 1e6 / LONG_BURST)

    table = [["", "µs a process", "slower", "±"]]
    slower = {}
    for i, clock in enumerate(("wall time", "CPU time")):
        table.append([f"{clock}, alone", f"{Spread(each[i] for each in off):.0f}", "", ""])
        for name, bursts in (("side band only", floor), ("profd", on)):
            ratios = Spread(2 * b[i] / (a[i] + c[i]) - 1 for a, b, c in zip(off, bursts, off[1:]))
            slower[clock, name] = ratios.median
            table.append([
                f"{clock}, {name}", f"{Spread(each[i] for each in bursts):.0f}", f"{ratios:+.1%}",
                f"{median_margin(ratios):.1%}",
            ])

    ours, daemon = slower["wall time", "profd"], Spread(daemon_us)
    started = ROUNDS * (WARM_UP + BURST) + LONG_RUNS * LONG_BURST
    targets = [
        Target("slower", f"{ours:+.1%}", "3% or less", ours <= 0.03),
        Target("daemon µs a process", f"{daemon:.1f}", "40 or less", daemon.median <= 40),
        Target("processes lost", f"{started - recorded} of {started}", "0", recorded == started),
    ]
    method = (
        "One process forks, executes and waits for /bin/true, on a CPU of its own.\n"
        f"In each of {ROUNDS} rounds, bursts of {BURST} are set against those that ran alone\n"
        "before and after them; ± is the median's 95% confidence interval. The side band is\n"
        "the kernel's reports of mappings, which profd and perf both ask for.\n"
        f"The daemon's CPU time, with workers and commits, is from {LONG_RUNS} bursts of "
        f"{LONG_BURST}.\nA process is lost unless its command and its exit are stored."
    )
    return Report(table, targets, [method])
