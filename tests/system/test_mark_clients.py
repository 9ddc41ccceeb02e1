"""What the header, the Python module and `profctl mark` send, as a socket of our own hears it."""

import asyncio
import inspect
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from collections import namedtuple

import pytest

from checks import assert_refused
from harness.host import BUILD, TESTS, run, words
from harness.profctl import Profctl
from harness.workloads import SOURCES, workload

INCLUDE = TESTS.parent / "include"
BINDINGS = TESTS.parent / "bindings/python"
sys.path.insert(0, str(BINDINGS))

import profd_mark  # noqa: E402

# Written out again, since built programs depend on it: version 1 must never change.
HEADER = struct.Struct("=BBHiQII")
Mark = namedtuple("Mark", "version kind flags tid time_ns stream sequence name pid")


class Listener:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self.socket.bind(str(path))

    def marks(self):
        """What waits. A test takes them before there are over 10, the shortest queue."""
        marks = []
        while True:
            try:
                data, extras, _, _ = self.socket.recvmsg(4096, 64)
            except BlockingIOError:
                return marks
            pid = struct.unpack_from("i", extras[0][2])[0]
            marks.append(Mark(*HEADER.unpack_from(data), data[HEADER.size:], pid))

    def text(self):
        return " ".join({1: "+", 2: "-"}[mark.kind] + mark.name.decode() for mark in self.marks())


@pytest.fixture
def listener(profctl, monkeypatch):
    path = profctl.directory / "marks"
    monkeypatch.setenv("PROFD_MARK_SOCKET", str(path))
    monkeypatch.setenv("PATH", f"{BUILD}:{os.environ['PATH']}")
    listener = Listener(path)
    with listener.socket:
        yield listener


@pytest.fixture(params=["gcc", "g++", "python"])
def client(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setenv("PYTHONPATH", str(BINDINGS))
        return (sys.executable, "-B", "-Werror", SOURCES / "mark-client.py")
    header = f"-DHEADER_CHANGED={(INCLUDE / 'profd/mark.h').stat().st_mtime_ns}"
    return (workload("mark-client.c", f"-I{INCLUDE}", header, compiler=request.param),)


def test_threads_and_children_number_their_own_marks(listener, client):
    start_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    run(*client, "first", "thread", "close", "child", "", "starved", "last")
    marks = listener.marks()

    assert [(mark.name, mark.kind, mark.sequence) for mark in marks] == [
        (name, kind, before + kind)
        for name, before in ((b"first", 0), (b"thread", 0), (b"child", 0), (b"last", 4))
        for kind in (1, 2)
    ]
    assert {(mark.version, mark.flags) for mark in marks} == {(1, 0)}
    first, thread, child, last = marks[::2]
    assert first.pid == first.tid == last.tid == thread.pid != thread.tid
    assert child.pid == child.tid != first.pid
    assert first.stream == last.stream
    end_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    times = [start_ns, *(mark.time_ns for mark in marks), end_ns]
    assert times == sorted(times)


def test_names_are_bytes_cut_at_255(listener, client):
    run(*client, b"\xff\xfe \xc3\xa9", "x" * 5000)
    assert [mark.name for mark in listener.marks()] == [b"\xff\xfe \xc3\xa9"] * 2 + [b"x" * 255] * 2


def test_a_stopped_listener_costs_one_wait_and_sees_the_gap(listener, client):
    with subprocess.Popen(
        words(*client, "flood", "after"), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        sleeps, free_descriptor = map(int, process.stdout.readline().split())
        assert len(listener.marks()) < 1000
    assert sleeps < 20  # one, and room for page faults; a wait for each mark makes over 1000
    assert (process.returncode, free_descriptor) == (0, 3)
    assert [mark.sequence for mark in listener.marks()] == [2001, 2002]


@pytest.mark.parametrize("name", ["", "absent", ".", "marks" + "/" * 200])
def test_nobody_listening_is_no_failure(listener, client, profctl, monkeypatch, name):
    monkeypatch.setenv("PROFD_MARK_SOCKET", name)
    assert run(*client, "a", cwd=profctl.directory).stderr == ""
    assert profctl("mark", "begin", "a").stderr == ""
    assert not listener.marks()


@pytest.mark.parametrize(
    "compiler", ["gcc -std=c99", "clang -std=c17", "g++ -std=c++11", "clang++ -std=c++20"]
)
def test_header_is_strictly_clean_and_files_share_its_counter(listener, tmp_path, compiler):
    suffix = "cc" if "++" in compiler else "c"
    texts = {
        "a": 'void b(void);\nint main(void) { profd_mark_begin("a"); b(); return 0; }',
        "b": 'void b(void) { profd_mark_end(NULL); profd_mark_end("a"); }',
    }
    for name, text in texts.items():
        (tmp_path / f"{name}.{suffix}").write_text(f"#include <profd/mark.h>\n{text}\n")
    run(*compiler.split(), "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror",
        f"-I{INCLUDE}", *tmp_path.iterdir(), cwd=tmp_path)
    run(tmp_path / "a.out")
    assert [mark.sequence for mark in listener.marks()] == [1, 2]


def test_decorated_function_is_itself_and_closes_on_an_exception(listener):
    @profd_mark.block("f")
    def divide(a, *, by):
        return a / by

    assert (divide.__name__, divide(6, by=3)) == ("divide", 2)
    with pytest.raises(ZeroDivisionError):
        divide(6, by=0)
    assert listener.text() == "+f -f +f -f"
    with pytest.raises(TypeError, match="needs a name"):
        profd_mark.block(divide)


def test_generator_is_in_its_block_only_while_it_runs(listener):
    @profd_mark.block("g")
    def echo():
        try:
            yield (yield "first")
        except KeyError:
            return "caught"
        finally:
            profd_mark.end("finally")

    steps = echo()
    assert inspect.isgeneratorfunction(echo) and listener.text() == ""
    assert (next(steps), steps.send("sent"), listener.text()) == ("first", "sent", "+g -g +g -g")
    with pytest.raises(StopIteration, match="caught"):
        steps.throw(KeyError())
    assert listener.text() == "+g -finally -g"

    steps = echo()
    next(steps)
    steps.close()
    assert listener.text() == "+g -g +g -finally -g"


def test_tasks_do_not_nest_in_each_other(listener):
    async def work(result):
        await asyncio.sleep(0)
        return result

    async def both():
        return await asyncio.gather(*(profd_mark.block(name)(work)(name) for name in "ab"))

    assert inspect.iscoroutinefunction(profd_mark.block("a")(work))
    assert asyncio.run(both()) == ["a", "b"]
    assert listener.text() == "+a -a +b -b +a -a +b -b"


def test_async_generator_is_in_its_block_only_while_it_runs(listener):
    @profd_mark.block("g")
    async def items():
        await asyncio.sleep(0)
        yield 1

    async def consume():
        return [(item, listener.text()) async for item in items()]

    assert inspect.isasyncgenfunction(items)
    assert asyncio.run(consume()) == [(1, "+g -g +g -g")]
    assert listener.text() == "+g -g"


def test_begin_and_end_speak_for_the_shell(listener):
    shell = run("sh", "-c", "profctl mark begin 'a b'; profctl mark end 'a b'; echo $$")
    assert [(mark.kind, mark.name, mark.flags, mark.tid, mark.sequence) for mark in listener.marks()
            ] == [(kind, b"a b", 1, int(shell.stdout), 0) for kind in (1, 2)]


def test_marks_go_beside_the_control_socket_unless_told(listener, profctl, monkeypatch):
    monkeypatch.delenv("PROFD_MARK_SOCKET")
    profctl("mark", "begin", "a")
    assert listener.text() == "+a"


@pytest.mark.parametrize(
    "command, status",
    [
        (("sh", "-c", "read n; exit $n"), 77),
        (("sh", "-c", "kill -INT $$"), -signal.SIGINT),
        (("sh", "-c", "trap 'exit 5' USR1; kill -USR1 $PPID; while :; do :; done"), 5),
        (("sh", "-c", "exit $(id -u)"), 0),
        (("absent",), 127),
    ],
)
def test_run_ends_as_its_command_does(listener, profctl, command, status):
    sudo = {"SUDO_UID": "65534", "SUDO_GID": "65534"}
    profctl("mark", "run", "a", "--", *command, input="77\n", status=status, env=sudo)
    assert listener.text() == "+a -a"


@pytest.mark.parametrize(
    "arguments", [(), ("open", "a"), ("begin",), ("begin", ""), ("end", "a", "b"), ("run", "a")]
)
def test_wrong_usage(listener, profctl, arguments):
    assert_refused(profctl("mark", *arguments, status=2), "mark|argument", "--help|Quote")
    assert not listener.marks()


def test_record_gives_another_user_the_socket_for_marks_alone(public, tmp_path):
    """The private daemon's directory is not made in a $TMPDIR that the user cannot reach."""
    script = """cd "${PROFD_MARK_SOCKET%/marks}" && test -S marks -a -w marks &&
                test ! -w control -a ! -r profd.db -a ! -x state"""
    Profctl(public)("record", "--user", "nobody", "--", "sh", "-c", script,
                    env={"TMPDIR": str(tmp_path)})


def test_blocks_of_a_script_reach_the_profile(public, client):
    script = """./profctl mark begin outer
                ./profctl mark run inner -- "$@" unused
                ./profctl mark end outer; :"""
    profctl = Profctl(public)
    profctl("record", "-o", "a.profd", "--", "sh", "-c", script, "sh", *client)
    inside = profctl.select("-i", "a.profd", "--block", "inner").processes()
    assert any(process["argv"][-1] == "unused" and process["comm"] != "profctl"
               for process in inside)
    names = profctl("sql", "-i", "a.profd", "SELECT name FROM blocks WHERE closed").stdout.split()
    assert {"outer", "inner", "unused"} <= set(names)
