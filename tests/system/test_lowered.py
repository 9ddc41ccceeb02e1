"""stop and list say when overload has lowered a session's rate."""

import json
import re

from harness.workloads import workload
from test_keeps_going import overload


def test_stop_and_list_give_the_lowered_rate(new_profd):
    profd = new_profd("Frequency=0")
    strain = workload("strain.c")
    profd.ctl("start", "calm", "-F", 1)
    assert "overload" not in profd.ctl("stop").stderr
    profd.ctl("start", "busy", "-F", 999)
    overload(profd, strain)
    stopped = profd.ctl("stop", "--json")
    session = json.loads(stopped.stdout)
    assert session["shed_samples"] == profd.ctl.json("status")["shed_samples"] > 0
    assert profd.ctl.sessions()["calm"]["shed_samples"] == 0

    rate = 999 * (1 - session["shed_samples"] / session["samples"])
    for said in stopped.stderr, profd.ctl("list").stderr:
        (shown,) = re.findall(r"lowered session busy from 999 Hz to ([\d.]+) Hz", said)
        assert abs(float(shown) - rate) < 0.1 and "calm" not in said
