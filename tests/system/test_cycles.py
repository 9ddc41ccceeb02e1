"""Sampling on the PMU's count of cycles. `make check` runs this last: see tests/tests.mk."""

from pathlib import Path

from checks import assert_refused
from harness.host import run
from harness.workloads import spinner


def test_cycles_work_or_are_refused_for_want_of_a_pmu(profd):
    result = profd.ctl("start", "cycles", "-e", "cycles", status=None)
    if not any(Path("/sys/bus/event_source/devices").glob("cpu*")):
        assert_refused(result, "cycles|PMU", "cpu-clock")
        assert "cycles" not in profd.ctl.sessions()
        return
    run(spinner("alpha"), 300)
    profd.ctl("stop", "cycles")
    assert profd.ctl.select("--session", "cycles").stacks().through("alpha").samples >= 20
