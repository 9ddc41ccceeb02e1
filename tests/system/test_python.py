"""Python frames. The right stack is the one that the interpreter itself reports."""

import json
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
from checks import only

from harness.conda import conda_program
from harness.host import run
from harness.workloads import SOURCES, workload

SCRIPTED = SOURCES / "scripted.py"
SCENES = ("chain", "generators", "coroutines", "threads", "函数", "recursion", "long_function")
VERSIONS = ("3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15")
DEBIAN = Path("/usr/bin/python3")
GAP = "[python stack cut]"
SHARES = {"most", "some", "least"}


@dataclass(frozen=True)
class Interpreter:
    command: tuple
    minor: int


def conda_python(version):
    return conda_program(f"python-{version}", f"python{version}")


def stripped(path, directory):
    run("strip", "-o", directory / path.name, path)
    return directory / path.name


def make_interpreter(kind, directory):
    """conda-forge's are static and have symbols; Debian's are stripped."""
    if kind == "debian":
        return Interpreter((DEBIAN,), 11)
    if kind == "debian-shared":
        library = "-l:libpython3.11.so.1.0"
        return Interpreter((workload("python-main.c", "-Wl,--no-as-needed", library),), 11)
    version, _, form = kind.partition("-")
    program = conda_python(version)
    home = ("env", f"PYTHONHOME={program.parents[1]}")
    libraries = f"LD_LIBRARY_PATH={directory}:{program.parents[1]}/lib"
    if form == "shared":
        library = stripped(program.parents[1] / f"lib/libpython{version}.so.1.0", directory)
        run("gcc", "-o", directory / "python", SOURCES / "python-main.c", library)
        command = (*home, libraries, directory / "python")
    else:
        command = (*home, libraries, stripped(program, directory)) if form else (program,)
    return Interpreter(command, int(version[2:]))


@pytest.fixture(scope="module")
def interpreters(tmp_path_factory):
    made = {}

    def get(kind):
        if kind not in made:
            made[kind] = make_interpreter(kind, tmp_path_factory.mktemp("python"))
        return made[kind]

    return get


def samples_of(recording):
    return recording.pprof("--no-inlines").samples


def python_calls(sample):
    return [call for call in sample.calls if re.search(r"\.py$|^<|^churn-", call[1])]


def in_zlib(sample):
    return any(name.startswith("deflate") for name in sample.functions)


def profile(profd, directory, *command, **options):
    """The recording, and the stacks that scripted.py printed."""
    with (directory / "stacks").open("w+") as output:
        recording = profd.profile(*command, stdout=output, **options)
        output.seek(0)
        return recording, [[tuple(call) for call in json.loads(line)] for line in output]


def assert_true_stacks(samples, stacks):
    """Each stack was seen, and no other in zlib. All must match; a twentieth is the promise."""
    seen = Counter()
    for sample in filter(in_zlib, samples):
        seen[tuple(python_calls(sample))] += sample.count
    true = set(map(tuple, stacks))
    wrong = {stack[-6:]: count for stack, count in seen.items() if stack not in true}
    assert sum(wrong.values()) <= 0.05 * seen.total(), wrong
    assert not [stack for stack in wrong if stack and stack[-1][0] != "burn"]
    assert not [stack[-6:] for stack in true - set(seen)], wrong


KINDS = (
    "debian", "debian-shared", *VERSIONS, *(f"{version}-shared" for version in VERSIONS[:-1]),
    "3.15-stripped",
)


@pytest.mark.parametrize("kind", KINDS)
def test_stacks_are_the_interpreters_own(profd, interpreters, kind, tmp_path):
    recording, stacks = profile(profd, tmp_path, *interpreters(kind).command, SCRIPTED, 40, *SCENES)
    assert len(stacks) == len(SCENES) + 1
    samples = samples_of(recording)
    assert_true_stacks(samples, stacks)

    # sorted() is native: it lies between outer and inner, and zlib comes after all of them.
    for sample in filter(in_zlib, samples):
        names = [name.rpartition(".")[2] for name in sample.functions]
        if "inner" in names:
            assert names[0] != "[truncated]" and names.index("<module>") > 3
            assert names.index("inner") - names.index("outer") > 3
            assert "_PyEval_EvalFrameDefault" in sample.functions[names.index("inner") - 1]
            assert not any(name.startswith("deflate") for name in names[:names.index("burn")])


@pytest.mark.parametrize("kind", ("debian", *VERSIONS))
def test_six_short_runs_are_named_from_the_first(new_profd, interpreters, kind, tmp_path):
    six_times = ("sh", "-ec", 'for n in 1 2 3 4 5 6; do "$@"; done', "sh")
    command = (*six_times, *interpreters(kind).command, "-S", SCRIPTED, 30, "chain")
    recording, stacks = profile(new_profd("Frequency=0"), tmp_path, *command)
    samples = samples_of(recording)
    assert_true_stacks(samples, stacks)
    named = [each for each in samples if in_zlib(each) and python_calls(each) == stacks[0]]
    assert len({each.labels["pid"][0] for each in named}) == 6


CHURN_CALLS = {
    "churn": {"<module>"},
    "<module>": {"Dies", "top"},
    "top": {"leaf", "by_c", "drains", "throws", "raises", "__init__", "__del__"},
    "by_c": {"leaf"},
    "yields": {"leaf", "by_c"},
    "drains": {"yields"},
    "throws": {"yields"},
    "raises": {"leaf"},
    "__init__": {"leaf"},
    "__del__": {"leaf"},
}


def is_possible_in_churn(calls):
    calls = calls[[name for name, _, _ in calls].index("churn") + 1:]
    kinds = ["churn", *(re.sub(r".*\.|_\d+$", "", name) for name, _, _ in calls)]
    rounds = {number for name, file, _ in calls for number in re.findall(r"\d+", f"{name} {file}")}
    return len(rounds) <= 1 and all(
        callee in CHURN_CALLS.get(caller, ()) for caller, callee in zip(kinds, kinds[1:])
    )


@pytest.mark.parametrize("kind", ("debian", *VERSIONS))
def test_freed_and_half_built_frames_give_no_wrong_name(profd, interpreters, kind):
    recording = profd.profile(*interpreters(kind).command, SOURCES / "churn.py", 500, hz=5000)
    samples = [each for each in samples_of(recording) if "churn" in each.functions]
    whole = [each for each in samples if GAP not in each.functions]
    assert not [calls for calls in map(python_calls, whole) if not is_possible_in_churn(calls)]
    assert sum(each.count for each in whole) > 0.9 * sum(each.count for each in samples) > 500


def innermost_shares(stacks):
    """Among the three functions of shares.py, given each stack's names and its count."""
    counts = Counter()
    for names, count in stacks:
        counts.update(dict.fromkeys(SHARES & set(names), count))
    return {name: count / counts.total() for name, count in counts.most_common()}


# py-spy 0.4 knows no later version.
@pytest.mark.parametrize("kind", ("debian", *VERSIONS[:-1]))
def test_hottest_functions_agree_with_py_spy(profd, interpreters, kind, tmp_path):
    """With 600 samples a side, shares differ by a standard deviation of 0.03 at most, provided that
    Python runs between them. On a busy host it would not, if py-spy paused it or were faster."""
    spy, folded = conda_program("py-spy-0.4", "py-spy"), tmp_path / "spy.folded"
    forever = (*interpreters(kind).command, SOURCES / "shares.py", "100000")
    with profd.session() as session, subprocess.Popen(forever) as python:
        try:
            theirs = []
            while sum(count for names, count in theirs if SHARES & set(names)) < 600:
                run(spy, "record", "--format=raw", "--nolineno", "--nonblocking", "--rate=250",
                    "--duration=1", "--output", folded, "--pid", python.pid, status=None)
                assert python.poll() is None
                lines = folded.read_text().splitlines() if folded.exists() else []
                theirs += [(re.findall(r"(\w+) \(", line), int(line.split()[-1])) for line in lines]
        finally:
            python.kill()
    stacks = session.where("--pid", python.pid).stacks()
    ours = innermost_shares((stack.user, stack.count) for stack in stacks)
    assert list(ours) == list(innermost_shares(theirs)) == ["most", "some", "least"]
    assert ours == pytest.approx(innermost_shares(theirs), abs=0.15)


def test_python_in_a_container_is_named(profd, tmp_path):
    """Its file is at a path that only its own namespace has, and it is process 1 there."""
    (tmp_path / "root").mkdir()
    script = f'mount -t tmpfs none "$0"; cp {DEBIAN} "$0/app"; PYTHONHOME=/usr exec "$0/app" "$@"'
    container = ("unshare", "--mount", "--pid", "--fork", "sh", "-ec", script, tmp_path / "root")
    recording, stacks = profile(profd, tmp_path, *container, SCRIPTED, 200, "chain", "threads")
    assert_true_stacks(samples_of(recording), stacks)


def test_every_format_has_the_frames(profd, tmp_path, browser):
    live, (stack,) = profile(profd, tmp_path, DEBIAN, SCRIPTED, 200, "chain")
    inner = "Chain.outer.<locals>.inner"
    line = only(line for name, _, line in stack if name == inner)
    for recording in (live, live.snapshot()):
        assert recording.stacks().share("Chain.__init__", "Chain.outer") > 0.5
        rows = recording.json("top", "--inclusive", "-n", 200)["rows"]
        assert only(row["object"] for row in rows if row["name"] == inner).endswith("scripted.py")
        lines = recording.top("--by", "line", "--inclusive", "-n", 200)
        assert any(f"scripted.py:{line}" in name for name in lines)
        assert any(inner in name for name in recording.callgrind(inclusive=True).costs)
        events = json.loads(recording.save("trace.json").read_text())["traceEvents"]
        assert inner in {event["name"] for event in events}
        assert (inner, str(SCRIPTED), line) in {
            call for sample in samples_of(recording) for call in sample.calls
        }
    browser.open(live.save("report.html"))
    query = f"SELECT file, line FROM frame_lines WHERE function = '{inner}'"
    assert f"{SCRIPTED}" in profd.ctl("sql", query, "-i", live.save("snapshot.profd")).stdout


def test_unknown_version_keeps_native_stacks_and_says_why(new_profd, tmp_path):
    future = Path(shutil.copy(DEBIAN, tmp_path / "future"))
    address = int(re.search(r"(\w+) R Py_Version", run("nm", "-D", future).stdout)[1], 16)
    first_address = int(re.search(r"LOAD +0x0+ (\w+)", run("readelf", "-lW", future).stdout)[1], 16)
    with future.open("r+b") as file:
        file.seek(address - first_address + 2)
        assert file.read(2) == bytes([11, 3])
        file.seek(-2, 1)
        file.write(bytes([99]))

    profd = new_profd("Frequency=0")
    stacks = profd.profile("env", "PYTHONHOME=/usr", future, SCRIPTED, 200, "chain").stacks()
    assert stacks.share("deflate") > 0.5 and stacks.rooted_share([future]) > 0.95
    assert "burn" not in stacks.functions()
    unread = profd.ctl.json("status")["unread_interpreters"]
    assert only(each["samples"] for each in unread if "CPython 3.99" in each["reason"]) > 100
    assert re.search(rf"Native only(?s:.*){future}: it is CPython 3.99", profd.ctl("status").stdout)


def test_frame_pointer_fallback_says_that_it_reads_no_python(new_profd, tmp_path):
    profd = new_profd("Unwind=frame-pointer")
    assert "most" not in profd.profile(DEBIAN, SOURCES / "shares.py", 200).stacks().functions()
    assert "stacks are not being copied" in profd.ctl("status").stdout
