"""diff finds what changed, between every kind of side."""

import json
import time

import pytest

from checks import assert_refused, only
from harness.daemon import Daemon
from harness.host import run
from harness.workloads import spinner

SESSIONS = ("diff", "session:before", "session:after", "--comm", "steady", "--comm", "[on][le]*")


@pytest.fixture(scope="module")
def ctl(tmp_path_factory):
    """Two sessions at different rates: `steady` is in both, and `old` gives way to `new`."""
    programs = {name: spinner(name) for name in ("steady", "old", "new")}
    with Daemon(tmp_path_factory.mktemp("profd"), "Frequency=499", "Labels=ring=one") as profd:
        for name, hz, other, ms in (("before", 999, "old", 100), ("after", 2999, "new", 400)):
            profd.ctl("start", name, "-F", hz)
            run(programs["steady"], 300, programs[other], ms)
            profd.ctl("stop", name)
            profd.ctl("save", f"{name}.profd", "--session", name)
        yield profd.ctl


def rows(ctl, *arguments):
    return {row["name"]: row for row in ctl.json(*arguments)["rows"]}


def test_the_largest_change_comes_first_and_is_marked(ctl):
    changes = rows(ctl, *SESSIONS)
    assert next(iter(changes)) == "new"
    assert [changes[name]["state"] for name in ("new", "old", "steady")] == ["new", "gone", None]
    # 100 samples at the least; a tenth is over two standard deviations even at random.
    assert changes["new"]["change"] == pytest.approx(4 / 7, abs=0.1)
    text = ctl(*SESSIONS, "-n", 1).stdout
    assert "session before" in text and "session after" in text
    assert text.splitlines()[-1].split()[3:5] == ["new", "new"]


def test_different_sampling_rates_compare_by_cpu_time(ctl):
    steady = rows(ctl, *SESSIONS, "--normalize", "none", "--by", "comm")["steady"]
    assert steady["b"]["self_samples"] > 2 * steady["a"]["self_samples"]
    assert steady["b"]["value"] == pytest.approx(steady["a"]["value"], rel=0.35)


@pytest.mark.parametrize(
    "key", "function line object process thread comm exe user unit cgroup container host".split()
)
def test_every_key_adds_up_on_both_sides(ctl, key):
    changes = rows(ctl, *SESSIONS, "--by", key).values()
    for side in "ab":
        assert sum(row[side]["value"] for row in changes) == pytest.approx(1, abs=0.01)


def test_files_need_no_daemon_and_agree_with_their_sessions(ctl, profctl):
    files = [f"file:{ctl.directory / name}.profd" for name in ("before", "after")]
    assert rows(profctl, "diff", *files, *SESSIONS[3:]) == rows(ctl, *SESSIONS)


def test_a_rate_leaves_out_the_gaps(ctl):
    diff = ctl.json("diff", "time:-1h..", "label:ring=one", "--since", "-2h", "--comm", "new",
                    "--by", "comm", "--normalize", "rate")
    assert diff["a"]["source"]["kind"] == "history" and diff["a"]["source"]["gaps"]
    assert diff["a"]["recorded_ns"] <= ctl.json("status")["uptime_ns"] + 10**9
    assert only(diff["rows"])["a"]["value"] == pytest.approx(
        diff["a"]["cpu_ns"] / diff["a"]["recorded_ns"], rel=0.01
    )


def test_an_empty_side_is_never_silent(ctl):
    assert_refused(ctl("diff", "time:yesterday 03:05..03:15", f"time:@{time.time() - 60}..",
                       status=1), "nothing was recorded for time:yesterday", "--by time")
    assert_refused(ctl("diff", "label:ring=two", "label:ring=one", status=1), "ring=two", "top")
    filtered = (*SESSIONS[:3], "--comm", "new")
    assert "session:before holds no samples" in ctl(*filtered).stderr
    ctl(*filtered, "--fail-empty", status=1)


def test_output_is_written_whole_or_not_at_all(ctl):
    ctl(*SESSIONS, "-o", "diff.json")
    ctl(*SESSIONS, "-o", "diff.txt")
    ctl("diff", "session:before", "session:missing", "-o", "diff.txt", status=1)
    assert json.loads((ctl.directory / "diff.json").read_text()) == ctl.json(*SESSIONS)
    assert (ctl.directory / "diff.txt").read_text() == ctl(*SESSIONS, "-n", 0).stdout


@pytest.mark.parametrize("arguments, cause, cure", [
    (["session:a"], "two sides", "session:NAME"),
    (["before", "after"], "'before'", "session:NAME"),
    (["day:1", "session:a"], "'day:1'", "time:FROM"),
    (["time:03:05", "session:a"], "not a range", "03:05..03:15"),
    (["time:03:05..soon", "session:a"], "'soon': not a time", "Write it like"),
    (["time:03:15..03:05", "session:a"], "03:15..03:05", "earlier"),
    (["label:ring", "session:a"], "label:ring", "KEY=VALUE"),
    (["file:a", "file:b", "--by", "time"], "--by time", "top"),
    (["file:a", "file:b", "--normalize", "log"], "'log'", "share"),
    (["file:a", "file:b", "-o", "a.profd"], "a.profd", "json"),
])
def test_wrong_usage_names_itself(profctl, arguments, cause, cure):
    assert_refused(profctl("diff", *arguments, status=2), cause, cure)
