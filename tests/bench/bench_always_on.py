"""the daemon's own cost at 99 Hz with two cores busy, and when idle"""

import time
from pathlib import Path

from harness.daemon import Daemon

from .compiles import GOOGLETEST
from .report import Report, Target
from .usage import MB, looping, usage

HZ = 99
CORES = 2
WARM_UP_S, MEASURE_S = 20, 30
COMPILE = f"g++ -O2 -c -I{GOOGLETEST} -I{GOOGLETEST}/include -o /dev/null {GOOGLETEST}/src"
WORKLOADS = {
    "services": (
        "/usr/bin/python3 -c 'import json\nwhile True: json.loads(json.dumps(list(range(999))))'",
        "gzip </dev/urandom",
    ),
    "python": (
        "/usr/bin/python3 -c 'import asyncio, email.parser, http.server, json, pydoc, unittest'",
        "/usr/bin/python3 -m pydoc argparse asyncio decimal email.message logging unittest",
    ),
    "g++": (f"{COMPILE}/gtest-all.cc", f"{COMPILE}/gtest-port.cc"),
    "idle": (),
}


def run(directory: Path) -> Report:
    table = [["", "samples/s", "complete", "CPU of 2 cores", "µs/sample", "peak MB", "wake-ups/s"]]
    targets = []
    for name, scripts in WORKLOADS.items():
        (directory / name).mkdir()
        with Daemon(directory / name, f"Frequency={HZ}") as profd, looping(directory, *scripts):
            time.sleep(WARM_UP_S if scripts else 0)
            first = profd.ctl.json("status")["samples"]
            time.sleep(0 if scripts else 5)  # a sample in that profctl has its tables built
            before = usage(profd.pid)
            time.sleep(MEASURE_S)
            after = usage(profd.pid)
            status = profd.ctl.json("status")

        seconds, cpu_s = after.time_s - before.time_s, after.cpu_s - before.cpu_s
        samples = status["samples"] - first
        share, wakeups = cpu_s / seconds / CORES, (after.wakeups - before.wakeups) / seconds
        with_user_stack = status["complete_samples"] + status["cut_samples"]
        complete = status["complete_samples"] / max(with_user_stack, 1)
        peak_mb = after.peak_rss_bytes / MB
        table.append([
            name, f"{samples / seconds:.0f}", f"{complete:.1%}" if scripts else "", f"{share:.3%}",
            f"{cpu_s * 1e6 / samples:.1f}" if scripts else "", f"{peak_mb:.1f}", f"{wakeups:.1f}",
        ])
        if scripts:
            targets.append(Target(f"CPU, {name}", f"{share:.3%}", "0.25% or less", share <= 0.0025))
            targets.append(Target(f"MB, {name}", f"{peak_mb:.1f}", "50 or less", peak_mb <= 50))
        else:
            targets.append(Target("idle wake-ups/s", f"{wakeups:.1f}", "2 or fewer", wakeups <= 2))

    method = (
        f"CPU is that of profd and its workers over {MEASURE_S} s, after {WARM_UP_S} s in which\n"
        "tables are built. Memory is profd's peak resident size, with the ring once.\n"
        "The services are a Python loop and gzip. The others run over and over: python is two\n"
        "short scripts, of imports and of pydoc, and g++ is two compiles of googletest."
    )
    return Report(table, targets, [method])
