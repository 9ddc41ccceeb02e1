"""No file that a program runs, and no failure of the worker, stops profd."""

import re
import shutil
import sqlite3
import struct
from contextlib import closing
from dataclasses import replace

import pytest

from checks import assert_complete, assert_refused, assert_spun
from harness.host import run, wait_until
from harness.readers import Stacks
from harness.workloads import spinner, workload

# Misbehaves as the file's name says, and leaves other files to the real worker. dd asks for its
# buffer and never touches it.
WORKER = """#!/bin/sh
name=$(basename "$(readlink /proc/self/fd/3)")
echo "$name" >>{public}/attempts
case $name in
hangs) exec sleep 1000 ;;
crashes) kill -SEGV $$ ;;
eats) exec dd if=/dev/null of=/dev/null bs=5G ;;
babbles) echo this is no table; exit ;;
held) until [ -e {public}/go ]; do sleep 0.05; done ;;
esac
exec {public}/profd-worker "$@"
"""


@pytest.fixture
def attempts(public, monkeypatch):
    """Puts in the worker above. Yields how often it was started on a file."""
    worker, record = public / "worker", public / "attempts"
    worker.write_text(WORKER.format(public=public))
    worker.chmod(0o755)
    record.touch()
    record.chmod(0o666)
    monkeypatch.setenv("PROFD_WORKER", str(worker))
    return lambda name: record.read_text().split().count(name)


def program(directory, name):
    return shutil.copy(spinner("alpha"), directory / name)


def assert_offsets(stacks, name, ms):
    """The time is all there, under the object's name and an offset."""
    offset = re.compile(rf"{name}\+0x[0-9a-f]+")
    unnamed = stacks.where(lambda stack: stack.user and offset.fullmatch(stack.user[-1]))
    assert_spun(Stacks(replace(stack, user=(name,)) for stack in unnamed), name, ms=ms)
    assert "alpha" not in stacks.where(lambda stack: stack.comm == name).functions()


def assert_still_profiles(profd):
    stacks = profd.profile(spinner("beta"), 100).stacks()
    assert_spun(stacks, "main", "beta", ms=100)
    assert_complete(stacks.through("beta"))


def test_failing_worker_is_tried_once(attempts, new_profd, public):
    causes = {"crashes": "SIGSEGV", "eats": "memory exhausted", "babbles": "unusable"}
    profd = new_profd()
    for name, cause in causes.items():
        path = program(public, name)
        for _ in range(2):
            assert_offsets(profd.profile(path, 100).stacks(), name, ms=100)
        assert attempts(name) == 1
        assert len(re.findall(f"{name}: .*{cause}", profd.log.read_text())) == 1
    assert_still_profiles(profd)

    cuts = profd.ctl.json("status")["cut_stacks"]
    assert {cut["program"] for cut in cuts if cut["reason"] == "no-file"} >= causes.keys()
    assert re.search(r"\d+ +no-file +crashes", profd.ctl("status").stdout)


def test_hanging_worker_is_killed(attempts, new_profd, public, monkeypatch):
    monkeypatch.setenv("PROFD_WORKER_TIMEOUT", "3s")
    profd = new_profd()
    path = program(public, "hangs")
    for _ in range(2):
        assert_offsets(profd.profile(path, 100).stacks(), "hangs", ms=100)
    assert attempts("hangs") == 1
    assert re.search("hangs: .*deadline", profd.log.read_text())
    workers = profd.ctl.select("--since=-10min", "--pid", profd.pid).processes()
    assert [each["signal"] for each in workers if each["comm"] == "sleep"] == [9]
    assert_still_profiles(profd)


def test_file_is_cut_short_while_the_worker_has_it(attempts, new_profd, public):
    profd = new_profd()
    path = program(public, "held")
    with profd.session() as recording:
        run(path, 100)
        wait_until(lambda: attempts("held"), "the worker has the file")
        run(spinner("beta"), 100)
        # Neither sampling nor readers wait for that worker.
        answer = profd.ctl("top", *recording.selection)
        assert "beta" in answer.stdout and "not stored yet" in answer.stderr
        run("truncate", "--size=5000", path)
        (public / "go").touch()
    assert_offsets(recording.stacks(), "held", ms=100)


@pytest.mark.parametrize("field, value", [(40, 1 << 62), (40, 65), (56 + 2, (1 << 48) - 1)])
def test_broken_section_table(profd, tmp_path, field, value):
    """It lies outside the file; on other data; or has wild sizes and counts."""
    path = program(tmp_path, "broken")
    with open(path, "r+b") as file:
        file.seek(field)
        file.write(struct.pack("<Q", value)[:64 - field])
    assert_offsets(profd.profile(path, 100).stacks(), "broken", ms=100)


@pytest.mark.parametrize(
    "forgery, cause",
    [
        ("UPDATE process SET parent = id", "cycle"),
        ("UPDATE stack SET depth = 1 << 40", "damaged"),
        ("DROP TABLE stack; CREATE VIEW stack(id, ending, depth, frames) AS WITH RECURSIVE"
         " loop(n) AS (SELECT 1 UNION ALL SELECT n FROM loop) SELECT n, 0, 1, x'01' FROM loop", ""),
    ],
    ids=["parents", "depth", "endless-stacks"],
)
def test_snapshot_without_end(profd, profctl, forgery, cause):
    path = profd.profile(spinner("alpha"), 50).save("forged.profd")
    with closing(sqlite3.connect(path)) as database:
        database.executescript(forgery)
    result = profctl("save", "out.json", "-i", path, status=1)
    assert_refused(result, f"forged.profd.*{cause}", r"\w")
    assert not list(profctl.directory.iterdir())


def test_jit_samples_that_wait_for_a_table_keep_their_names(attempts, new_profd, public):
    path = shutil.copy(workload("jit.c", "-fno-omit-frame-pointer"), public / "held")
    profd = new_profd()
    with profd.session() as recording:
        run(path, "dump", cwd=public)
        profd.ctl("status")  # it has read every sample by now
        (public / "go").touch()
    assert_spun(recording.stacks(), "run_generated", "first", ms=300)
