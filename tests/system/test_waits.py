"""When a parent waited for a child, and which processes set the wall time."""

import pytest

from checks import only
from harness.workloads import workload

# The exit codes in waiters.c.
BY_PID, BY_ANY, BY_GROUP, BY_THREAD, POLLED, BUSY, BYSTANDER, AWAITED, INTERRUPTED = range(1, 10)
BLOCKED = {BY_PID, BY_ANY, BY_GROUP, BY_THREAD, AWAITED}

# Each step's name is its shell's $0. The two steps beside "slow" end after it starts, and it ends
# only once they are gone.
MAKEFILE = """
link: slow beside-2
\t@exec sh -c : $@
slow: first
\t@exec sh -c ': >on; until [ -s p ]; do :; done; read p <p; while kill -0 $$p; do :; done' $@
beside-2: beside-1
\t@exec sh -c 'echo $$$$ >p' $@
beside-1: first
\t@exec sh -c 'until [ -e on ]; do :; done' $@
first:
\t@exec sh -c : $@
"""


@pytest.fixture(scope="module")
def waiters(profd):
    return profd.profile(workload("waiters.c", "-pthread"))


def test_only_a_blocked_parent_has_waited(waiters):
    for recording in (waiters, waiters.snapshot()):
        waited = {each["exit_code"]: each["parent_wait_ns"] for each in recording.processes()}
        assert set(waited) == set(range(10))
        assert {code for code, ns in waited.items() if ns is not None} == BLOCKED


def test_trace_draws_each_wait_up_to_the_childs_end(waiters):
    slices = waiters.trace().slices
    lives = {each.args["pid"]: each for each in slices if "exit_code" in each.args}
    waits = {
        lives[each.args["child"]].args["exit_code"]: each
        for each in slices
        if each.name.startswith("wait for waiters")
    }
    assert set(waits) == BLOCKED
    for wait in waits.values():
        life = lives[wait.args["child"]]
        assert wait.pid == life.args["ppid"]
        assert wait.start_us + wait.duration_us == life.start_us + life.duration_us
    assert waits[BY_PID].thread == f"waits [{waits[BY_PID].pid}]" != waits[BY_THREAD].thread


def test_critical_path_of_a_parallel_make(profd, tmp_path):
    (tmp_path / "Makefile").write_text(MAKEFILE)
    build = profd.profile("env", "-u", "MAKEFLAGS", "make", "-j2", cwd=tmp_path)
    steps = {each["argv"][-1]: each["critical"] for each in build.processes()}
    path = ["-j2", "first", "slow", "link"]
    assert [name for name in steps if steps[name]] == path
    assert not steps["beside-2"]

    lines = build.text("ps", "--tree").splitlines()
    assert " * " in only(line for line in lines if line.endswith(" slow"))
    assert " * " not in only(line for line in lines if line.endswith(" beside-2"))
    assert lines[-1].startswith("* The critical path")
