"""profctl push as its user sees it: settings, exit statuses, files and status."""

import json
import os
import socket

import pytest

from checks import NOBODY
from harness.clickhouse import Cluster, url_of
from harness.loopback import LOOPBACK
from harness.workloads import spinner

NO_CONFIG = ("--config", os.devnull)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("clickhouse"), size=1) as cluster:
        yield cluster


@pytest.fixture
def down():
    """The URL of a port that is ours, and refuses connections."""
    with socket.socket() as bound:
        bound.bind((LOOPBACK, 0))
        yield url_of(bound.getsockname()[1], "down")


def test_without_a_url_it_does_nothing(profctl):
    assert "PushURL= is not set" in profctl("push", *NO_CONFIG).stderr
    assert "needs a URL" in profctl("push", "--init", *NO_CONFIG, status=2).stderr
    assert "only for --init" in profctl("push", "--cluster", "a", *NO_CONFIG, status=2).stderr


def test_a_failure_spares_the_others_and_shows_in_status(new_profd, server, down, tmp_path):
    profd = new_profd("Frequency=499")
    ctl, good = profd.ctl, server.url("good")
    config = tmp_path / "profd.conf"
    config.write_text(f"[Daemon]\nPushURL={down}\nPushURL={good}\n")
    ctl("push", good, "--init", *NO_CONFIG)
    profd.profile(spinner("alpha"), 100)
    assert ctl.json("status")["push"] == []

    result = ctl("push", "--json", "--config", config, status=1)
    failed, sent = json.loads(result.stdout)["destinations"]
    assert failed["error"] in result.stderr and failed["samples"] == 0
    assert sent["error"] is None and sent["samples"] > 0

    shown = {each["url"]: each for each in ctl.json("status")["push"]}
    assert shown[good]["sent_samples"] == sent["samples"]
    assert shown[down]["unsent_samples"] >= sent["samples"]
    assert shown[down]["lag_ns"] > shown[good]["lag_ns"]
    assert (shown[down]["error"], shown[good]["error"]) == (failed["error"], None)
    assert failed["error"] in ctl("status").stdout


def test_a_session_stays_out_of_history(new_profd, server):
    profd = new_profd("Frequency=0")
    url = server.url("sessions")
    profd.ctl("push", url, "--init", *NO_CONFIG)
    profd.profile(spinner("alpha"), 100)
    (name, session), = profd.ctl.sessions().items()
    for _ in range(2):
        sent, = profd.ctl.json("push", url, "--session", name, *NO_CONFIG)["destinations"]
        assert sent["samples"] == session["samples"] > 0
    rows = server.sql("SELECT session, sum(samples) FROM samples FINAL GROUP BY session",
                      "sessions")
    assert rows == [[name, str(session["samples"])]]


def test_what_root_leaves_belongs_to_the_owner_of_the_database(new_profd, server):
    profd = new_profd()
    url = server.url("owners")
    profd.ctl("push", url, "--init", *NO_CONFIG)
    os.chown(profd.state / "profd.db", NOBODY, NOBODY)
    profd.ctl("push", url, *NO_CONFIG)
    paths = [profd.state / "push", *(profd.state / "push").iterdir()]
    assert sorted(path.suffix for path in paths) == ["", ".cursor", ".lock"]
    assert {(path.stat().st_uid, path.stat().st_mode & 0o027) for path in paths} == {(NOBODY, 0)}
