"""the first run of a very large program at 999 Hz, while its tables are being built"""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from harness.daemon import Daemon
from harness.host import Word, words

from .compiles import SOURCES, compile_command
from .report import Report, Spread, Target
from .usage import MB, status_field

HZ = 999
REPEATS = 3
RUN_S = 4
POLL_S = 0.002
LIMIT_MB = 150


def chromium(directory: Path) -> list[Word]:
    page = directory / "page.html"
    page.write_text("<script>for (;;) document.title = JSON.stringify([Math.random()]);</script>")
    return [
        "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-quic",
        "--no-first-run", "--disable-background-networking", "--disable-component-update",
        "--disable-sync", "--remote-debugging-port=0", f"--user-data-dir={directory}/profile",
        page.as_uri(),
    ]


def clang(directory: Path) -> list[Word]:
    return compile_command(directory, "clang++", *SOURCES)


def resident_mb(pid: int) -> float:
    """The daemon's peak so far, and those of the workers that it has now."""
    total_kb = status_field(Path(f"/proc/{pid}/status"), "VmHWM")
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, StopIteration):  # it has just ended
            if (process / "comm").read_text() == "profd-worker\n":
                total_kb += status_field(process / "status", "VmHWM")
    return total_kb * 1024 / MB


def run_once(directory: Path, command: list[Word]) -> dict[str, float]:
    with Daemon(directory, "Frequency=0") as profd:
        with profd.session(hz=HZ):
            program = subprocess.Popen(
                words(*command), stderr=subprocess.DEVNULL, start_new_session=True
            )
            peak_mb, end = 0.0, time.monotonic() + RUN_S
            while time.monotonic() < end:
                peak_mb = max(peak_mb, resident_mb(profd.pid))
                time.sleep(POLL_S)
            assert program.poll() is None, "the workload ended"
            os.killpg(program.pid, signal.SIGKILL)
            program.wait()
        status = profd.ctl.json("status")
        peak_mb = max(peak_mb, resident_mb(profd.pid))
    given_up = sum(cut["samples"] for cut in status["cut_stacks"] if cut["reason"] == "overload")
    complete = status["complete_samples"]
    return {
        "samples": status["samples"],
        "complete": complete / (complete + status["cut_samples"]),
        "lost": status["lost_samples"] + status["shed_samples"] + given_up,
        "peak": peak_mb,
    }


def run(directory: Path) -> Report:
    table = [["", "samples", "complete", "lost", "resident MB"]]
    targets = []
    for name, command in (("libLLVM", clang), ("Chromium", chromium)):
        runs = []
        for _ in range(REPEATS):
            (directory / name).mkdir()
            runs.append(run_once(directory / name, command(directory / name)))
            shutil.rmtree(directory / name)
        samples, complete, lost, peak = (Spread(each[key] for each in runs) for key in runs[0])
        table.append([
            name, f"{samples.median:.0f}", f"{complete:.1%}", f"{lost:.0f}", f"{peak:.0f}",
        ])
        most_lost, most_mb = lost.values[-1], peak.values[-1]
        targets += [
            Target(f"lost, {name}", f"{most_lost:.0f}", "none", most_lost == 0),
            Target(f"MB, {name}", f"{most_mb:.0f}", f"{LIMIT_MB} or less", most_mb <= LIMIT_MB),
        ]
    method = (
        f"The first {RUN_S} s of clang++ and of Chromium, {REPEATS} times, from an empty cache.\n"
        "Lost counts samples that were dropped, shed, or cut for want of a table. Resident is the\n"
        "peak of profd plus those of its workers, with the pages of the files that they map."
    )
    return Report(table, targets, [method])
