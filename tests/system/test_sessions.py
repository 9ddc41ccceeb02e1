"""Sessions record what they were asked to, at the rate they were asked to, until they end."""

import re
import subprocess

import pytest

from checks import assert_refused, assert_spun, only
from harness.host import ISOLATE, run, wait_until
from harness.workloads import Paused, spinner, workload

FAMILY = {"parent", "early_child", "early_grandchild", "late_child"}


def await_end(profd, name):
    """Why the session ended."""
    wait_until(lambda: profd.ctl.sessions()[name]["state"] != "running", "the session has ended")
    return profd.ctl.sessions()[name]["state"]


def test_start_stop_and_save_need_no_names(new_profd):
    profd = new_profd()
    started = profd.ctl("start")
    assert re.search(r"300 ?s|5 ?min", started.stderr)
    run(spinner("alpha"), 200)
    profd.ctl("stop")

    newest = profd.ctl.select()
    assert newest.json("top")["source"]["name"] == started.stdout.strip()
    assert_spun(newest.stacks(), "alpha", ms=200, hz=499)


@pytest.mark.parametrize("option, value, hz", [("-F", 199, 199), ("--interval", 250, 4000)])
def test_rate(profd, option, value, hz):
    with profd.session(option, value, hz=None) as recording:
        run(spinner("alpha"), 400)
    assert_spun(recording.stacks(), "alpha", ms=400, hz=hz)
    row = only(row for row in recording.json("top")["rows"] if row["name"] == "alpha")
    assert 1 <= row["self_ns"] / row["self_samples"] / (1e9 / hz) <= 1.01


@pytest.mark.parametrize("options, expected", [((), FAMILY), (("--no-children",), {"parent"})])
def test_pid(profd, options, expected):
    with Paused(workload("processes.c"), "family") as family:
        with profd.session("--pid", family.pid, *options) as recording:
            run(spinner("stranger"), 50)
            family.finish()
    stacks = recording.stacks()
    assert {stack.comm for stack in stacks} == {"processes"}
    assert stacks.functions() & FAMILY == expected
    for function in expected:
        assert_spun(stacks, function, ms=100)
    assert len(recording.processes()) == len(expected)


def test_several_pids(profd):
    with Paused(spinner("alpha"), 50) as first, Paused(spinner("beta"), 50) as second:
        with profd.session("--pid", f"{first.pid},{second.pid}") as recording:
            run(spinner("stranger"), 50)
            first.finish()
            second.finish()
    assert {stack.comm for stack in recording.stacks()} == {"alpha", "beta"}


@pytest.mark.parametrize("option", ["--unit", "--cgroup"])
def test_empty_unit_or_cgroup_is_pointed_out(profd, option):
    assert "nothing runs in" in profd.ctl("start", option, "no-such.service").stderr
    profd.ctl("stop")


@pytest.mark.parametrize("option", ["--unit", "--cgroup"])
def test_unit_or_cgroup_with_its_subtree(profd, cgroup, option):
    name = f"{cgroup.directory.stem}.service"
    unit, sibling = cgroup.child(name), cgroup.child(f"{name}2.service")
    with profd.session(option, name if option == "--unit" else unit.path) as recording:
        run(*unit.enter, spinner("alpha"), 100)
        run(*unit.child("made-later").enter, spinner("beta"), 100)
        run(*sibling.enter, spinner("stranger"), 50)
        run(spinner("stranger"), 50)
    stacks = recording.stacks()
    assert_spun(stacks, "alpha", ms=100)
    assert_spun(stacks, "beta", ms=100)
    assert "stranger" not in stacks.functions()
    assert {each["comm"] for each in recording.processes()} == {"alpha", "beta"}


def test_several_sessions_at_once(profd):
    with Paused(spinner("alpha"), 300) as child, profd.session(hz=1999) as everything:
        with profd.session("--pid", child.pid, hz=299) as narrow:
            assert_refused(profd.ctl("stop", status=None), "sessions|several", "name|stop")
            child.finish()
        run(spinner("beta"), 100)
    assert_spun(narrow.stacks(), "alpha", ms=300, hz=299)
    assert "beta" not in narrow.stacks().functions()
    assert_spun(everything.stacks(), "alpha", ms=300, hz=1999)
    assert_spun(everything.stacks(), "beta", ms=100, hz=1999)


def test_running_session_can_be_read(profd):
    with profd.session() as recording:
        run(spinner("alpha"), 100)
        assert_spun(recording.stacks(), "alpha", ms=100)


@pytest.mark.parametrize(
    "limit, reason",
    [(("--duration", "500ms"), "time-limit"), (("--max-size", "16K"), "size-limit")],
)
def test_session_at_its_limit_stops_keeps_its_data_and_says_so(profd, limit, reason):
    with subprocess.Popen([spinner("alpha"), "600000"]) as endless:
        try:
            profd.ctl("start", reason, "-F", 1999, "--pid", endless.pid, *limit)
            assert await_end(profd, reason) == reason
            recording = profd.ctl.select("--session", reason)
            kept = recording.stacks()
            assert kept.through("alpha").samples >= 20
            assert "limit" in profd.ctl("stop", reason).stderr
            assert recording.stacks().samples == kept.samples
        finally:
            endless.kill()
    if reason == "time-limit":
        assert kept.samples <= 1.1 * 1999 / 2
    assert re.search(f"{reason} .*limit", profd.ctl("list").stdout)


def test_shutdown_keeps_a_running_session(new_profd):
    profd = new_profd()
    profd.ctl("start", "open", "-F", 999)
    run(spinner("alpha"), 100)
    profd.stop()
    profd.start()
    assert await_end(profd, "open") == "shutdown"
    assert_spun(profd.ctl.select("--session", "open").stacks(), "alpha", ms=100)


def test_delete_removes_one_session(profd):
    kept = profd.profile(spinner("alpha"), 50)
    before = kept.stacks()
    profd.ctl("start", "doomed")
    run(spinner("alpha"), 50)
    profd.ctl("stop", "doomed")
    profd.ctl("delete", "doomed")
    assert "doomed" not in profd.ctl.sessions()
    assert kept.stacks() == before


def test_check_passes_on_this_host(profd):
    assert profd.ctl.json("check")["can_profile"]


def test_processes_outside_the_namespace_are_never_recorded(new_profd):
    with Paused(spinner("outsider"), 100) as older:
        profd = new_profd(wrapper=ISOLATE)
        refusal = profd.ctl("start", "--pid", older.pid, status=1)
        assert "namespace" in refusal.stderr
        with profd.session() as recording:
            older.finish()
            run(spinner("outsider"), 100)
            run("nsenter", "--pid", f"--target={profd.pid}", spinner("insider"), 100)

    assert_spun(recording.stacks(), "insider", ms=100)
    comms = {each["comm"] for each in recording.processes()}
    comms |= {stack.comm for stack in recording.stacks()}
    assert {comm for comm in comms if not comm.startswith("profd")} <= {"insider", "nsenter"}
    profd.stop()
    files = [path for path in profd.state.rglob("*") if path.is_file()]
    assert files and not any(b"outsider" in path.read_bytes() for path in files)


def test_nested_namespace_is_recorded_with_the_daemons_pids(profd):
    recording = profd.profile(*ISOLATE, spinner("alpha"), 100)
    outer, inner = recording.processes()
    assert (inner["comm"], inner["ppid"]) == ("alpha", outer["pid"])
    assert inner["pid"] != 1
    assert_spun(recording.stacks(), "main", "alpha", ms=100)
