"""profd and perf, each attached to one command and taken as far as named stacks.

A profiler's CPU time is that of its own processes. What the kernel spends in the sampling
interrupt is charged to the workload, for both alike, and so is not in it.
"""

import os
import re
import resource
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from harness.daemon import Daemon
from harness.host import Word, words
from harness.readers import Stack, Stacks, read_folded
from harness.workloads import Paused

KERNEL_START = 1 << 63


def reaped_cpu_s() -> float:
    """The CPU time of every descendant that has ended and been waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Workload(Paused):
    """A command that is held until a profiler has attached. It is our child, not the profiler's,
    which keeps their CPU times apart."""

    def __init__(self, command: Sequence[Word]) -> None:
        super().__init__("sh", "-c", 'echo paused; read -r _; exec "$@"', "sh", *command)

    def run(self) -> float:
        """Returns the CPU time that it took."""
        before = reaped_cpu_s()
        self.process.communicate()
        assert self.process.returncode == 0, "the workload failed"
        return reaped_cpu_s() - before


@dataclass
class Measurement:
    stacks: Stacks
    workload_cpu_s: float
    capture_cpu_s: float
    export_cpu_s: float
    size_bytes: int

    @property
    def cpu_us_per_sample(self) -> float:
        return (self.capture_cpu_s + self.export_cpu_s) * 1e6 / self.stacks.samples

    @property
    def bytes_per_sample(self) -> float:
        return self.size_bytes / self.stacks.samples


def measure_profd(directory: Path, command: Sequence[Word], hz: int) -> Measurement:
    """From profd's start on an empty state directory to its exit, workers and profctl included."""
    with Workload(command) as workload:
        start = reaped_cpu_s()
        with Daemon(directory, "Frequency=0") as profd:
            with profd.session("--pid", workload.pid, "--duration=infinity", hz=hz) as recording:
                workload_cpu_s = workload.run()
            before_export = reaped_cpu_s()
            folded = recording.save("stacks.folded", "--no-inlines")
            export_cpu_s = reaped_cpu_s() - before_export
    capture_cpu_s = reaped_cpu_s() - start - workload_cpu_s - export_cpu_s
    size = sum(path.stat().st_size for path in profd.state.glob("profd.db*"))
    return Measurement(read_folded(folded), workload_cpu_s, capture_cpu_s, export_cpu_s, size)


def measure_perf(directory: Path, command: Sequence[Word], hz: int, *options: str) -> Measurement:
    data, script = directory / "perf.data", directory / "perf.txt"
    with Workload(command) as workload:
        start = reaped_cpu_s()
        workload_cpu_s = perf_record(workload, "-F", hz, "-o", data, *options)
    before_export = reaped_cpu_s()
    with script.open("w") as output:
        # By default it would run addr2line for inlined frames, and cut stacks at 127 frames.
        arguments = ["--no-inline", "--max-stack=1024", "--fields=comm,ip,sym,dso"]
        subprocess.run(["perf", "script", "-i", data, *arguments], stdout=output, check=True)
    return Measurement(
        read_perf_script(script),
        workload_cpu_s,
        before_export - start - workload_cpu_s,
        reaped_cpu_s() - before_export,
        data.stat().st_size,
    )


def perf_record(workload: Workload, *options: Word) -> float:
    """Returns the workload's CPU time."""
    (orders, order), (reply, replies) = os.pipe(), os.pipe()
    command = words(
        "perf", "record", "--quiet", "--event=cpu-clock", "--no-buildid-cache", "--no-bpf-event",
        f"--pid={workload.pid}", "--delay=-1", f"--control=fd:{orders},{replies}", *options,
    )
    with subprocess.Popen(command, pass_fds=(orders, replies)) as perf:
        os.close(replies)
        try:
            os.write(order, b"enable\n")
            assert os.read(reply, 16).startswith(b"ack"), "perf record did not start"
            workload_cpu_s = workload.run()
        finally:
            os.write(order, b"stop\n")
    for fd in (orders, order, reply):
        os.close(fd)
    assert perf.returncode == 0, "perf record failed"
    return workload_cpu_s


def read_perf_script(path: Path) -> Stacks:
    """With frames that have no name written as profd writes them, to be judged the same way."""
    frame = re.compile(r"\s*([0-9a-f]+) (.*) \((.*)\)")
    counts: Counter[tuple[str, tuple[str, ...], tuple[str, ...]]] = Counter()
    for sample in path.read_text(errors="replace").strip().split("\n\n"):
        comm, *lines = sample.splitlines()
        user: list[str] = []
        kernel: list[str] = []
        for match in filter(None, map(frame.fullmatch, reversed(lines))):
            address, name = int(match[1], 16), match[2]
            if name == "[unknown]":
                name = f"{Path(match[3]).name}+{address:#x}"
            if address != 2**64 - 1:  # perf's own end mark, past the root
                (kernel if address >= KERNEL_START else user).append(name)
        counts[comm.strip(), tuple(user), tuple(kernel)] += 1
    return Stacks(Stack(key[0], False, key[1], key[2], count) for key, count in counts.items())
