"""g++ -O2 on googletest at 999 Hz, from nothing to named stacks, beside perf"""

import shutil
from pathlib import Path

from harness import host
from harness.host import Word

from .profilers import measure_perf, measure_profd
from .report import Report, Target, fraction_target

HZ = 999
GOOGLETEST = Path("/usr/src/googletest/googletest")
GOOGLEMOCK = GOOGLETEST.with_name("googlemock")
DWARF = "perf --call-graph dwarf"


def compiler_programs() -> list[Path]:
    names = ["g++", "as", host.run("g++", "-print-prog-name=cc1plus").stdout.strip()]
    return [Path(shutil.which(name) or name).resolve() for name in names]


def run(directory: Path) -> Report:
    sources = [GOOGLETEST / "src/gtest-all.cc", GOOGLEMOCK / "src/gmock-all.cc"]
    sources += sorted(GOOGLETEST.glob("samples/*.cc")) + sorted(GOOGLETEST.glob("src/gtest-*.cc"))
    includes = [f"-I{path}" for top in (GOOGLETEST, GOOGLEMOCK) for path in (top, top / "include")]
    command: list[Word] = [
        "env", "-C", directory, "g++", "-O2", "-c", *includes, *dict.fromkeys(sources),
    ]
    results = {
        "profd": measure_profd(directory, command, HZ),
        DWARF: measure_perf(directory, command, HZ, "--call-graph=dwarf"),
        "perf -g": measure_perf(directory, command, HZ, "-g"),
    }
    programs = compiler_programs()
    complete = {name: each.stacks.rooted_share(programs) for name, each in results.items()}
    # With libc's debug file installed perf may stop two frames short, which loses nothing.
    for name in (DWARF, "perf -g"):
        user = results[name].stacks.where(lambda stack: stack.user)
        at_main = user.where(lambda stack: stack.user[0] == "__libc_start_call_main")
        complete[name] += at_main.samples / user.samples

    table = [
        ["", "samples", "complete", "compile s", "capture s", "export s", "µs/sample", "B/sample"]
    ]
    for name, each in results.items():
        table.append([
            name, f"{each.stacks.samples}", f"{complete[name]:.2%}", f"{each.workload_cpu_s:.2f}",
            f"{each.capture_cpu_s:.2f}", f"{each.export_cpu_s:.2f}",
            f"{each.cpu_us_per_sample:.1f}", f"{each.bytes_per_sample:.0f}",
        ])

    ours, perf = results["profd"], results[DWARF]
    targets = [
        Target("complete", f"{complete['profd']:.2%}", "99% or more", complete["profd"] >= 0.99),
        fraction_target(f"CPU, of {DWARF}", ours.cpu_us_per_sample, perf.cpu_us_per_sample, 5),
        fraction_target(f"bytes, of {DWARF}", ours.bytes_per_sample, perf.bytes_per_sample, 20),
    ]
    method = (
        "Times are CPU time. Capture is profd with its start-up and workers, or perf record.\n"
        "Export is profctl save as folded stacks, or perf script, both without inlined frames.\n"
        "Bytes are the whole of profd.db, or of perf.data.\n"
        "Complete is the share of user stacks whose outermost frame is a program's entry or,\n"
        "for perf, the caller of main."
    )
    return Report(table, targets, [method])
