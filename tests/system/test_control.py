"""The control socket at the edges of what sd-bus and sd-event do."""

import os
import resource
import subprocess
import time

from checks import AS_NOBODY, assert_refused
from harness.daemon import Daemon
from harness.host import BUILD, DEADLINE_S, process_state, run, wait_until, words
from harness.workloads import workload
from test_clients import call, connect, greet

NONCHARACTER = "\uffff"  # valid UTF-8, which sd-bus refuses


def test_any_name_of_a_program_reaches_status(profd, tmp_path):
    program = tmp_path / f"a{NONCHARACTER}"
    program.symlink_to(workload("shapes.c"))
    profd.profile(program, "large-frame", 1 << 20)
    assert r"a\xef\xbf\xbf" in {cut["program"] for cut in profd.ctl.json("status")["cut_stacks"]}
    assert_refused(profd.ctl("stop", NONCHARACTER, status=2), "not valid UTF-8", "--help")


def test_a_state_directory_must_have_a_name_that_clients_can_be_told(profctl, tmp_path):
    odd = tmp_path / os.fsdecode(b"\xff")
    result = run(*Daemon(tmp_path).command, "--state-dir", odd, status=1)
    assert_refused(result, "not valid UTF-8", "--state-dir")
    (tmp_path.parent / "t").symlink_to(odd)
    profctl("record", "--", "true", env={"TMPDIR": str(tmp_path.parent / "t")})


def test_asking_for_status_all_the_time_holds_nothing_up(new_profd):
    """With no sample to wake profd, only its timer can end the session."""
    profd = new_profd("Frequency=0")
    with connect(profd) as client:
        greet(client)
        profd.ctl("start", "brief", "--pid", 1, "--no-children", "--duration", "1s")
        deadline = time.monotonic() + DEADLINE_S
        while "brief ended" not in profd.log.read_text():
            assert time.monotonic() < deadline
            client.sendall(call("GetStatus"))
            assert client.recv(1 << 20)


def test_a_daemon_out_of_descriptors_rests_and_then_serves(new_profd):
    profd = new_profd("Frequency=0")
    limits = resource.prlimit(profd.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(profd.pid, resource.RLIMIT_NOFILE, (0, limits[1]))
    command = words(BUILD / "profctl", "--socket", profd.ctl.socket, "status")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as status:
        try:
            wait_until(lambda: "cannot accept a client" in profd.log.read_text(), "profd says so")
            wait_until(lambda: process_state(profd.pid) == "S", "profd sleeps")
        finally:
            resource.prlimit(profd.pid, resource.RLIMIT_NOFILE, limits)
    assert status.returncode == 0


def test_an_outsider_who_sends_a_pid_is_told_why_not(public):
    with Daemon(public, "Frequency=0") as profd:
        profd.ctl.socket.chmod(0o666)
        start = (public / "profctl", "--socket", profd.ctl.socket, "start", "--pid", os.getpid())
        assert_refused(run(*AS_NOBODY, *start, status=1), "only root and the group", "usermod")
