"""profctl save of a million samples of a C++ build in every format, and of a tenth of that"""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from harness import host

from .invented_build import invent_build
from .report import Report, Spread, Target

SAMPLES, TENTH = 1_000_000, 100_000
OUTPUTS = (
    "callgrind.out", "trace.json", "trace.json.gz", "top.txt", "stacks.folded", "stacks.folded.gz",
    "profile.pprof", "profile.pb.gz", "report.html", "snapshot.profd",
)
REPEATS = 3
LIMIT_S, LIMIT_MB = 5, 500
MB = 10**6
# A child's peak memory starts at that of its parent, so the parent has to be a small one.
MEASURE = """
import os, sys, time
start = time.monotonic()
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.monotonic() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)
sys.exit(status != 0)
"""


@dataclass
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float
    size_mb: float


def save(source: Path, name: str) -> Cost:
    output = source.with_name(name)
    command = (host.BUILD / "profctl", "save", output, "-i", source)
    result = host.run(sys.executable, "-S", "-c", MEASURE, *command)
    wall_s, cpu_s, peak_bytes = map(float, result.stdout.split()[-3:])
    size_mb = output.stat().st_size / MB
    output.unlink()
    return Cost(wall_s, cpu_s, peak_bytes / MB, size_mb)


def at_most(name: str, values: dict[str, float], limit: float, unit: str) -> Target:
    worst = max(values, key=values.__getitem__)
    return Target(
        f"{name} ({worst})", f"{values[worst]:.1f}{unit}", f"under {limit:.4g}{unit}",
        values[worst] < limit,
    )


def run(directory: Path) -> Report:
    large, small = directory / "large.profd", directory / "small.profd"
    description = invent_build(large, SAMPLES)
    invent_build(small, TENTH)
    os.sync()

    table = [["", "s", "CPU s", "peak MB", "file MB", "a tenth: s", "peak MB"]]
    wall_s, peak_mb, time_growth, memory_growth = {}, {}, {}, {}
    for name in OUTPUTS:
        whole, tenth = zip(*((save(large, name), save(small, name)) for _ in range(REPEATS)))
        seconds, tenth_seconds = (Spread(cost.wall_s for cost in each) for each in (whole, tenth))
        peak, tenth_peak = (max(cost.peak_mb for cost in each) for each in (whole, tenth))
        wall_s[name], peak_mb[name] = seconds.median, peak
        time_growth[name] = seconds.median / tenth_seconds.median
        memory_growth[name] = peak / tenth_peak
        table.append([
            name, f"{seconds:.2f}", f"{Spread(cost.cpu_s for cost in whole):.2f}", f"{peak:.0f}",
            f"{whole[0].size_mb:.0f}", f"{tenth_seconds:.2f}", f"{tenth_peak:.0f}",
        ])

    targets = [
        at_most("time", wall_s, LIMIT_S, " s"),
        at_most("memory", peak_mb, LIMIT_MB, " MB"),
        at_most("time, over a tenth's", time_growth, SAMPLES / TENTH, "x"),
        at_most("memory, over a tenth's", memory_growth, SAMPLES / TENTH, "x"),
    ]
    method = (
        f"{description}\n"
        "Times are from start to exit, with the file synced to disk. Each target shows the worst\n"
        "format. The programs are made up, so no time goes to reading debug information."
    )
    return Report(table, targets, [method])
