"""sampled CPU time beside the kernel's count, for work that repeats every 1, 2 and 10 ms"""

from contextlib import ExitStack
from pathlib import Path

from harness import host
from harness.daemon import Daemon
from harness.periodic import run_periodic
from harness.workloads import workload

from .report import Report, Spread, Target

PERIODS_MS = (1, 2, 10)
# Always-on sampling needs this long to take 180 samples of the smallest part.
TOGETHER_MS = 24000
ALONE_MS = 5000
ERROR_MAX = 0.03
SESSIONS = {
    "default session": (),
    **{" ".join(rate): rate for rate in (("-F", "100"), ("-F", "500"), ("-F", "1000"))},
    "--interval 1000": ("--interval", "1000"),
}
ALONE = "-F 1000, alone"


def task_clock_error(period_ms: int) -> float:
    """How far the kernel's other count of a sleeper, from switch to switch, is from its first."""
    sleeper = (workload("periodic.c"), "sleeps", period_ms * 1000, 1000)
    result = host.run("perf", "stat", "--field-separator=,", "--event=task-clock", *sleeper)
    return float(result.stderr.split(",")[0]) * 1e6 / int(result.stdout.split()[1]) - 1


def run(directory: Path) -> Report:
    errors: dict[str, list[float]] = {name: [] for name in ("always-on", *SESSIONS, ALONE)}
    heading = []
    with Daemon(directory) as profd:
        for period_ms in PERIODS_MS:
            recordings = {"always-on": profd.ctl.select("--since=-1h")}
            with ExitStack() as sessions:
                for name, rate in SESSIONS.items():
                    recordings[name] = sessions.enter_context(profd.session(*rate, hz=None))
                parts = run_periodic(period_ms, TOGETHER_MS)
            heading += [f"{period_ms} ms {part.name}" for part in parts]
            for name, recording in recordings.items():
                errors[name] += [part.error(recording) for part in parts]

    (directory / "alone").mkdir()
    with Daemon(directory / "alone", "Frequency=0") as profd:
        for period_ms in PERIODS_MS:
            with profd.session(hz=1000) as recording:
                parts = run_periodic(period_ms, ALONE_MS)
            errors[ALONE] += [part.error(recording) for part in parts]

    table = [["", *heading]]
    table += [[name, *(f"{error:+.1%}" for error in row)] for name, row in errors.items()]
    targets = [
        Target(name, f"{Spread(row):+.1%}", "within 3%", all(abs(e) <= ERROR_MAX for e in row))
        for name, row in errors.items()
    ]
    method = (
        "Each figure is sampled CPU time over the thread's CPU clock, less one. Every period\n"
        "starts on a multiple of its length. One process spins for two fifths of it and sleeps;\n"
        "another spins in first() for two fifths and in second() for the rest.\n"
        f"The sessions all run at once, beside always-on sampling, for {TOGETHER_MS // 1000} s a "
        f"period;\nthe last row is one session with no other sampling, for {ALONE_MS // 1000} s."
    )
    waking = (
        "The CPU clock runs from a thread's wake-up, before it is on a CPU to be sampled. For the\n"
        "sleeper, perf stat's task-clock, which runs from the switch, differs from it by\n"
        + ", ".join(f"{task_clock_error(ms):+.1%} at {ms} ms" for ms in PERIODS_MS) + "."
    )
    return Report(table, targets, [method, waking])
