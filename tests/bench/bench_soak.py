"""ten minutes of process churn, in which memory and descriptors must level off"""

import os
import time
from pathlib import Path
from statistics import median

from harness.daemon import Daemon
from harness.workloads import spinner, workload

from .report import Report, Target
from .usage import MB, Usage, looping, usage

MINUTES = int(os.environ.get("SOAK_MINUTES", 10))
READINGS_A_MINUTE = 12


def run(directory: Path) -> Report:
    scripts = (
        f"{workload('processes.c')} storm 100; sleep 0.3",
        # A program that has never been seen, and is gone at once.
        f"n=$((n + 1)); cp {spinner('fresh')} fresh$n; ./fresh$n 15; rm fresh$n; sleep 0.1",
    )
    table = [["minute", "processes living", "resident MB", "descriptors", "database MB"]]
    minutes: list[tuple[float, float]] = []
    with Daemon(directory, "Frequency=99") as profd, looping(directory, *scripts):
        for minute in range(1, MINUTES + 1):
            readings: list[Usage] = []
            for _ in range(READINGS_A_MINUTE):
                time.sleep(60 / READINGS_A_MINUTE)
                readings.append(usage(profd.pid))
            rss_mb = median(each.rss_bytes for each in readings) / MB
            descriptors = median(each.descriptors for each in readings)
            minutes.append((rss_mb, descriptors))
            status = profd.ctl.json("status")
            table.append([
                f"{minute}", f"{status['processes']}", f"{rss_mb:.1f}", f"{descriptors:.0f}",
                f"{status['size_bytes'] / MB:.1f}",
            ])
        processes = len(profd.ctl.json("ps", "--since=-1h")["processes"])

    (early_mb, early_fds), (last_mb, last_fds) = minutes[MINUTES * 6 // 10 - 1], minutes[-1]
    more_mb, more_fds = last_mb - early_mb, last_fds - early_fds
    targets = [
        Target("memory growth", f"{more_mb:+.1f} MB", "1 MB or less", more_mb <= 1),
        Target("descriptor growth", f"{more_fds:+.0f}", "16 or less", more_fds <= 16),
        Target("events lost", f"{status['lost_events']}", "0", status["lost_events"] == 0),
    ]
    method = (
        f"{processes} processes, some of them new programs that are deleted as they exit.\n"
        "Each figure is the minute's median. Growth is over the last four tenths of the run."
    )
    return Report(table, targets, [method])
