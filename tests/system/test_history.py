"""Questions about the past, put to a daemon that nobody had told to record."""

import fcntl
import json
import os
import pty
import select
import signal
import struct
import subprocess
import termios
import time
from contextlib import contextmanager

import pytest

from checks import AS_NOBODY, NOBODY, assert_refused, assert_spun, only
from harness.daemon import Daemon
from harness.host import BUILD, run, wait_until, words
from harness.workloads import spinner

HZ = 499
RANGE = ("--since", "-10min", "--until", "+1min")


@pytest.fixture(scope="module")
def profd(tmp_path_factory):
    script = '"$0" 400; sh -c "exit 77"; true'
    with Daemon(tmp_path_factory.mktemp("profd"), f"Frequency={HZ}") as daemon:
        run("sh", "-c", script, spinner("alpha"))
        yield daemon


@pytest.fixture
def history(profd):
    return profd.ctl.select(*RANGE)


def test_every_format_takes_a_range(profd, history):
    alpha = history.where("--comm", "alpha")
    top = alpha.json("top")
    assert top["source"]["kind"] == "history" and top["source"]["resolution_ns"] == 10**10
    assert_spun(alpha.stacks(), "main", "alpha", ms=400, hz=HZ)
    assert top["samples"] == alpha.stacks().samples == alpha.callgrind().total
    assert alpha.snapshot().top("--by", "comm") == {"alpha": top["samples"]}
    assert "windows of up to 10 s" in alpha.save("top.txt").read_text()
    assert alpha.trace().slices
    before = profd.ctl.select("--since", "-2h", "--until", "-1h")
    assert not before.stacks() and not before.processes() and not before.snapshot().top()


@pytest.mark.parametrize(
    "key",
    "function line object process thread comm exe user unit cgroup container host time".split(),
)
def test_every_key_adds_up(history, key):
    alpha = history.where("--comm", "alpha")
    whole, top = alpha.json("top"), alpha.json("top", "--by", key)
    assert sum(row["self_samples"] for row in top["rows"]) == whole["samples"] > 0
    assert top["complete_samples"] == whole["complete_samples"]


def test_callers_and_processes_explain_it(history):
    assert next(iter(history.top("--callers", "alpha"))) == "main"
    failed = only(each for each in history.processes("--failed") if each["exit_code"] == 77)
    family = history.where("--pid", failed["ppid"])
    assert [each["comm"] for each in family.processes("--tree")] == ["sh", "alpha", "sh"]


def test_the_peak_leads_to_its_cause(profd, history):
    text = history.text("top", "--by", "time", "--step", "1s", "--comm", "alpha")
    assert "10 s, longer than asked" in text and "(not recorded)" in text
    assert "alpha (100%)  <- peak" in text
    since, until = text.splitlines()[-1].split("'")[1::2]
    rows = history.json("top", "--by", "time", "--step", "10s", "--comm", "alpha")["rows"]
    peak = only(row for row in rows if row["peak"])
    then = profd.ctl.select("--since", since, "--until", until)
    assert then.top("--by", "comm")["alpha"] == peak["self_samples"]
    assert all(row["until"] == following["since"] for row, following in zip(rows, rows[1:]))


def test_samples_and_processes_know_where_they_ran(history, cgroup, public):
    container = "0123456789abcdef" * 4
    unit = f"docker-{container}.scope"
    scope = cgroup.child(unit)
    run("cp", spinner("boxed"), public)
    run(*scope.enter, *AS_NOBODY, public / "boxed", 200)
    boxed = history.where("--stack", "boxed")
    for key, name in (("container", container), ("unit", unit), ("cgroup", scope.path),
                      ("user", "nobody")):
        assert list(boxed.top("--by", key)) == [name]
    for option in (("--container", container[:12]), ("--unit", unit), ("--cgroup", cgroup.path),
                   ("--uid", "nobody")):
        assert "alpha" not in history.top(*option) and "boxed" in history.top(*option)
        process = only(history.processes(*option, "--comm", "boxed"))
        assert not history.processes(*option, "--comm", "alpha")
        assert (process["container"], process["unit"], process["uid"]) == (container, unit, NOBODY)


def test_what_an_answer_showed_survives_a_crash_and_the_outage_is_a_gap(new_profd):
    program = spinner("beta")
    profd = new_profd(f"Frequency={HZ}")
    history = profd.ctl.select("--since", f"@{time.time()}")
    run(program, 300)
    shown = history.stacks().through("beta")
    assert_spun(shown, "beta", ms=300, hz=HZ)
    os.kill(profd.pid, signal.SIGKILL)
    profd.process.wait()
    died = time.time()

    assert history.stacks().through("beta") == shown
    assert "profd is not running" in profd.ctl("ps", *history.selection).stderr
    assert only(history.processes("--comm", "beta"))["exit_code"] == 0

    restarted = time.time()
    profd.start()
    assert history.stacks().through("beta") == shown
    gap = history.json("top")["source"]["gaps"][-1]
    since, until = (float(run("date", "+%s.%N", "-d", gap[key]).stdout) for key in gap)
    assert since <= died < restarted <= until
    assert "not recorded" in history.text("top")
    assert "gap of" in history.text("top", "--by", "time")
    profd.stop()
    assert history.stacks().through("beta") == shown


@pytest.mark.parametrize("arguments, cause, cure", [
    (["--since", "teatime"], "--since 'teatime'", "Write it like"),
    (["--until", "2025-02-30"], "2025-02-30.*no such date", "--help"),
    (["--by", "time", "--step", "often"], "--step 'often'", "Write it like"),
    (["--step", "1s"], "--by time", "--help"),
    (["--live", "--until", "now"], "--until", "--since"),
])
def test_bad_times_name_themselves(profctl, arguments, cause, cure):
    assert_refused(profctl("top", *arguments, status=2), cause, cure)


def test_a_range_that_is_yet_to_come_draws_a_warning(profd):
    assert "in the future" in profd.ctl("top", "--since", "tomorrow 23:05").stderr


@contextmanager
def live(profd, *options, **streams):
    command = words(BUILD / "profctl", "--socket", profd.ctl.socket, "top", "--live", *options)
    with subprocess.Popen(command, env={**os.environ, "TERM": "xterm"}, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("ending", ["q", "signal"])
def test_live_redraws_and_restores_the_terminal(profd, ending):
    ours, theirs = pty.openpty()
    settings, screen = termios.tcgetattr(theirs), bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65536))
        return text in screen

    with live(profd, *RANGE[:2], "--refresh", "1h", stdin=theirs, stdout=theirs) as process:
        wait_until(lambda: shows(b"alpha") and shows(b"q quits"), "it has drawn")
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 11, 70, 0, 0))
        process.send_signal(signal.SIGWINCH)
        wait_until(lambda: shows(b"\033[11;1H"), "it has taken the new size")
        if ending == "q":
            os.write(ours, b"q")
        else:
            process.send_signal(signal.SIGINT)
        wait_until(lambda: shows(b"\033[?1049l"), "it has left the alternate screen")
        assert process.wait() == 0
    assert termios.tcgetattr(theirs) == settings
    os.close(ours)
    os.close(theirs)


def test_live_prints_a_line_a_report_until_its_session_ends(profd):
    profd.ctl("start", "watched")
    with live(profd, "--json", "--refresh", "100ms", stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["source"]["name"] == "watched"
        run(spinner("alpha"), 100)
        profd.ctl("stop")
        reports = [json.loads(line) for line in process.stdout]
        assert process.wait() == 0
    assert "alpha" in [row["name"] for row in reports[-1]["rows"]]
