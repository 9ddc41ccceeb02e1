"""Questions about the past, put to a daemon that nobody had told to record."""

import json
import signal
import subprocess
import termios
import time

import pytest

from checks import AS_NOBODY, NOBODY, assert_refused, assert_spun, only
from harness.daemon import Daemon
from harness.host import DEADLINE_S, run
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
    profd.kill()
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


@pytest.mark.parametrize("ending", ["q", "signal"])
def test_live_redraws_and_restores_the_terminal(profd, ending):
    with profd.ctl.on_terminal("top", "--live", *RANGE[:2], "--refresh", "1h") as terminal:
        terminal.expect("alpha.*q quits")
        termios.tcsetwinsize(terminal.master, (11, 70))
        terminal.expect(r"\033\[11;1H")
        if ending == "q":
            terminal.type("q")
        else:
            terminal.process.send_signal(signal.SIGINT)
        terminal.expect(r"\033\[\?1049l")  # it leaves the alternate screen
        assert terminal.process.wait(DEADLINE_S) == 0
        assert terminal.modes() == terminal.first_modes


def test_live_prints_a_line_a_report_until_its_session_ends(profd):
    profd.ctl("start", "watched")
    live = ("top", "--live", "--json", "--refresh", "100ms")
    with profd.ctl.started(*live, stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["source"]["name"] == "watched"
        run(spinner("alpha"), 100)
        profd.ctl("stop")
        reports = [json.loads(line) for line in process.stdout]
        assert process.wait() == 0
    assert "alpha" in [row["name"] for row in reports[-1]["rows"]]
