"""how much a busy thread is slowed at 99 and 999 Hz, beside perf and a sampler that does nothing"""

import os
import random
import subprocess
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from operator import sub
from pathlib import Path
from typing import Callable, Iterator, NamedTuple

from harness.daemon import Daemon
from harness.host import words
from harness.workloads import Paused, workload

from .paired import cpu_set_aside, median_margin
from .report import Report, Spread, Target

RATES_HZ = (99, 999)
ROUNDS, SLICE_MS = 50, 120
DWARF = "perf --call-graph dwarf"
UNSAMPLED = ("", 0)

Sampler = Callable[[], AbstractContextManager[object]]


class Slice(NamedTuple):
    step_ns: float
    interrupted: float


@contextmanager
def perf_record(data: Path, pid: int, hz: int, mode: str) -> Iterator[Sampler]:
    """A perf that stays attached, and samples only when it is told to."""
    (orders, order), (reply, replies) = os.pipe(), os.pipe()
    command = words(
        "perf", "record", "--quiet", "--event=cpu-clock", "--no-buildid", "--no-bpf-event", mode,
        f"--pid={pid}", "-F", hz, "-o", data, "--delay=-1", f"--control=fd:{orders},{replies}",
    )

    def tell(what: bytes) -> None:
        os.write(order, what + b"\n")
        assert os.read(reply, 16).startswith(b"ack"), "perf record has failed"

    @contextmanager
    def sampling() -> Iterator[None]:
        tell(b"enable")
        yield
        tell(b"disable")

    with subprocess.Popen(command, pass_fds=(orders, replies)) as perf:
        os.close(replies)
        try:
            tell(b"ping")
            yield sampling
        finally:
            os.write(order, b"stop\n")
    for fd in (orders, order, reply):
        os.close(fd)
    assert perf.returncode == 0, "perf record has failed"


def measure(directory: Path) -> dict[tuple[str, int], list[Slice]]:
    with ExitStack() as stack:
        cpu = stack.enter_context(cpu_set_aside())
        steady = stack.enter_context(subprocess.Popen(
            words(workload("steady.c"), SLICE_MS),
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
        ))
        assert steady.stdin and steady.stdout
        os.sched_setaffinity(steady.pid, {cpu})
        profd = stack.enter_context(Daemon(directory, "Frequency=0"))

        floor = workload("floor.c")
        samplers: dict[tuple[str, int], Sampler] = {UNSAMPLED: nullcontext}
        for hz in RATES_HZ:
            samplers["empty sampler", hz] = partial(Paused, floor, "sampler", steady.pid, hz)
            samplers["profd", hz] = partial(profd.session, "--pid", steady.pid, hz=hz)
            for name, mode in (("perf -g", "-g"), (DWARF, "--call-graph=dwarf")):
                perf = perf_record(directory / f"perf{mode}{hz}", steady.pid, hz, mode)
                samplers[name, hz] = stack.enter_context(perf)

        slices: dict[tuple[str, int], list[Slice]] = {key: [] for key in samplers}
        for turn in range(ROUNDS):
            for key in random.Random(turn).sample(list(samplers), len(samplers)):
                with samplers[key]():
                    steady.stdin.write(b"\n")
                    slices[key].append(Slice(*map(float, steady.stdout.readline().split())))

        samples = sum(session["samples"] for session in profd.ctl.sessions().values())
        assert samples >= 0.9 * sum(RATES_HZ) * ROUNDS * SLICE_MS / 1000, "profd missed samples"
    return slices


def run(directory: Path) -> Report:
    slices = measure(directory)
    unsampled = slices.pop(UNSAMPLED)
    table = [["", "time in interruptions", "±", "µs/sample", "CPU time a step", "±"]]
    interrupted = {}
    for (name, hz), sampled in slices.items():
        pairs = list(zip(sampled, unsampled))
        lost = Spread(on.interrupted - off.interrupted for on, off in pairs)
        slower = Spread(on.step_ns / off.step_ns - 1 for on, off in pairs)
        interrupted[name, hz] = [each.interrupted for each in sampled]
        table.append([
            f"{hz} Hz, {name}", f"{lost:+.3%}", f"{median_margin(lost):.3%}",
            f"{lost.median / hz * 1e6:.1f}", f"{slower:+.1%}", f"{median_margin(slower):.1%}",
        ])

    targets = []
    for hz in RATES_HZ:
        more = Spread(map(sub, interrupted["profd", hz], interrupted[DWARF, hz]))
        margin = median_margin(more)
        targets.append(Target(
            f"{hz} Hz, profd less {DWARF}", f"{more.median:+.3%} ± {margin:.3%}",
            "not above 0", more.median <= margin,
        ))
    method = (
        f"Each of {ROUNDS} rounds has a slice of {SLICE_MS} ms under each sampler and one under "
        "none, shuffled.\nFigures are differences from that one; ± is the median's 95% confidence "
        "interval.\nThe workload times each of its interruptions, which resolves far less than the "
        "machine's\nspeed wanders. CPU time a step is noisier, but includes refilling the caches.\n"
        "The workload has a CPU to itself, so the profilers' own processes are in neither figure."
    )
    return Report(table, targets, [method])
