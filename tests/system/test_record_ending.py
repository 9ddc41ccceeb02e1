"""However the command of `record` ends, the profile is saved and nothing is left behind."""

import json
import os
import signal
import subprocess
import termios
from pathlib import Path

import pytest

from checks import assert_refused, only
from harness.host import BUILD, process_state, run, wait_until
from harness.terminal import Terminal

# For the command to set itself up in: a shell needs milliseconds, and a busy host a hundredfold.
TIMEOUT = ("--timeout", "3s")
NO_HURRY = ("--timeout", "1h")


def in_scripts(profctl, **options):
    """The options for a shell that runs this profctl by its name."""
    env = {"PS1": "ready> ", "TERM": "dumb", "PATH": f"{BUILD}:{os.environ['PATH']}"}
    return profctl.options(env, **options)


def is_alive(pid):
    return Path(f"/proc/{int(pid)}").exists()


def test_timeout_asks_the_root_first_then_the_tree_then_kills(profd, tmp_path):
    (tmp_path / "tree.sh").write_text("""
        polite() { setsid sh -c 'trap "echo $0 >>asked; exit" TERM; echo $$ >>pids
                                 [ $0 = stopped ] && kill -STOP $$; sleep 1000 & wait' "$1"; }
        polite session &
        polite stopped &
        (polite orphan &)
        (setsid sh -c 'trap "" TERM; echo $$ >>pids; exec sleep 1000' &)
        trap 'echo root >>asked; exit 3' TERM
        wait
    """)
    result = profd.ctl("record", "--json", *TIMEOUT, "-o", "a.profd", "--", "sh", "tree.sh",
                       cwd=tmp_path, status=124)

    first, *others = (tmp_path / "asked").read_text().split()
    assert (first, sorted(others)) == ("root", ["orphan", "session", "stopped"])
    pids = (tmp_path / "pids").read_text().split()
    assert len(pids) == 4 and not any(map(is_alive, pids))
    summary = json.loads(result.stderr[result.stderr.index("{"):])
    assert (summary["timed_out"], summary["exit_code"]) == (True, 3)
    processes = profd.ctl.select("-i", tmp_path / "a.profd").processes()
    assert only(each for each in processes if each["signal"] == signal.SIGKILL)["comm"] == "sleep"
    assert all(each["state"] != "running" for each in processes)


def test_timeout_spares_what_is_not_the_commands(profctl):
    """profctl inherits a child, which leaves an orphan once the command runs."""
    script = """mkfifo running
        (read _ <running; sleep 1000 & echo $! >orphan) >/dev/null 2>&1 &
        sleep 1000 >/dev/null 2>&1 & echo $! >child
        exec profctl record "$@" -o a.profd -- sh -c 'echo >running; sleep 1000; :'"""
    result = run("sh", "-c", script, "sh", *TIMEOUT, **in_scripts(profctl), status=124)
    assert "timeout of 3 s, and quit when asked" in result.stderr
    assert len(profctl.select("-i", "a.profd").processes()) == 2
    for name in ("child", "orphan"):
        pid = int((profctl.directory / name).read_text())
        assert is_alive(pid)
        os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(
    "command, status",
    [(("sh", "-c", "read n; exit $n"), 77), (("sh", "-c", "kill -9 $$"), 137), (("absent",), 127)],
)
def test_command_that_beats_its_timeout_keeps_stdin_and_status(profd, command, status):
    profd.ctl("record", *NO_HURRY, "--", *command, input="77\n", status=status)


@pytest.mark.parametrize("timeout", ["0", "soon", "-1"])
def test_bad_timeout_is_refused(profctl, timeout):
    result = profctl("record", f"--timeout={timeout}", "--", "true", status=125)
    assert_refused(result, "--timeout", "30s")


@pytest.mark.parametrize("options", [(), NO_HURRY])
def test_ctrl_c_saves_however_often_it_is_pressed(profctl, options):
    command = ("record", *options, "-o", "a.profd", "--", "sh", "-c", "echo go; read _")
    with profctl.on_terminal(*command) as terminal:
        terminal.expect("go")
        wait_until(lambda: terminal.type("\x03") or terminal.process.poll() is not None, "it ends")
        assert terminal.process.returncode == 128 + signal.SIGINT
    assert only(profctl.select("-i", "a.profd").processes())["signal"] == signal.SIGINT


@pytest.mark.parametrize("options", [(), NO_HURRY])
def test_command_reads_the_terminal_and_obeys_job_control(profd, tmp_path, options):
    (tmp_path / "ask.sh").write_text('echo asks $$; read word </dev/tty; echo "got $word"; exit 7')
    bash = ("bash", "--norc", "+o", "history", "-i")
    with Terminal(*bash, **in_scripts(profd.ctl, cwd=tmp_path)) as terminal:
        terminal.type(f"profctl record -q {' '.join(options)} -- sh ask.sh\n")
        pid = int(terminal.expect(r"asks (\d+)\s")[1])
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.expect("ready> ")
        # bash knows only of profctl. Until the command stops too, its read can take the next key.
        wait_until(lambda: process_state(pid) == "T", "the command has stopped")
        terminal.type("fg; echo status $?\n")
        terminal.expect("sh ask.sh")
        terminal.type("this\n")
        terminal.expect("got this")
        terminal.expect("status 7")


def test_timeout_takes_the_terminal_back(profd):
    script = """profctl record -q "$@" -- sh -mc 'stty raw -echo; sleep 1000; :'
                echo status $?; read word; echo "got $word"; read _"""
    with Terminal("sh", "-c", script, "sh", *TIMEOUT, **in_scripts(profd.ctl)) as terminal:
        terminal.expect("status 124")
        assert terminal.modes()[3] & termios.ECHO
        terminal.type("this\n")
        terminal.expect("got this")


def test_killed_record_leaves_no_directory(profctl, tmp_path):
    with profctl.started(
        "record", "--", "sh", "-c", "echo go; read _",
        env={"TMPDIR": str(tmp_path)}, start_new_session=True,
        stdin=subprocess.PIPE, stdout=subprocess.PIPE,
    ) as record:
        assert record.stdout.readline() == b"go\n" and list(tmp_path.iterdir())
        os.killpg(record.pid, signal.SIGKILL)
    wait_until(lambda: not list(tmp_path.iterdir()), "the directory is gone")
