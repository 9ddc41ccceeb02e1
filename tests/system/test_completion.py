"""Tab, pressed in real shells."""

import re
import sqlite3

import pytest

from checks import formats_of_save, keys_of_top
from harness.shell import SHELLS, Shell


@pytest.fixture(scope="module")
def sessions(profd):
    profd.ctl("start", "nightly-ended")
    profd.ctl("stop")
    profd.ctl("start", "nightly-running", "--duration", "infinity")


@pytest.fixture(scope="module", params=SHELLS)
def shell(request, profd, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "rootfs").mkdir()
    (home / "root.txt").touch()
    (home / "my run.profd").touch()
    with Shell(request.param, home, profd.ctl.socket) as running:
        running.home = home
        yield running


def assert_offered(shell, before, words):
    """Without its last letter, each word completes to itself, unless that is ambiguous."""
    assert words
    for word in words:
        stem = word[:-1]
        if sum(other.startswith(stem) for other in words) == 1:
            assert shell.complete(f"profctl {before}{stem}") == f"profctl {before}{word} "


def test_every_verb_and_option(shell, profctl):
    verbs = re.findall(r"^  ([a-z]+)  ", profctl("--help").stdout, re.MULTILINE)
    assert_offered(shell, "", verbs)
    for verb in verbs:
        text = profctl(verb, "--help").stdout
        assert_offered(shell, f"{verb} ", re.findall(r"^  (?:-\w,|   ) (--\S+)", text, re.M))


def test_every_key_and_format(shell, profctl):
    assert_offered(shell, "top --by ", keys_of_top(profctl))
    assert_offered(shell, "save -f ", formats_of_save(profctl))


@pytest.mark.parametrize(
    "typed, added",
    [
        ("--socket top -q stat", "us "),
        ("help rec", "ord "),
        ("ps --incl", ""),
        ("top --by=fun", "ction "),
        ("diff --by ti", ""),
        ("diff --normalize r", "ate "),
        ("start -qe cy", "cles "),
        ("start -Fm", "ax "),
        ("save --split ", "process "),
        ("top --since yes", "terday "),
        ("top --uid nobody,roo", "t "),
        ("top --comm ro", ""),
        ("top -i my", r"\ run.profd "),
        ("top --input=my", r"\ run.profd "),
        ("top --symfs ro", "otfs/"),
        ("save root.", "txt "),
        ("diff ses", "sion:"),
        ("diff file:root.", "txt "),
        ("diff time:03:05..03:15 session:nightly-e", "nded "),
        ("top --session nightly-e", "nded "),
        ("delete nightly-e", "nded "),
        ("stop ", "nightly-running "),
        ("--socket nowhere stop n", ""),
        ("mark b", "egin "),
        ("mark run build -- sha256s", "um "),
        ("record -o a.json sha256s", "um "),
        ("record --timeout=5 -- sha256s", "um "),
        ("record --timeout=5 -- cat root.", "txt "),
    ],
)
@pytest.mark.usefixtures("sessions")
def test_values_and_operands(shell, typed, added):
    assert shell.complete(f"profctl {typed}") == f"profctl {typed}{added}"


def test_units_and_cgroups(shell, cgroup):
    unit = cgroup.child(r"completed\x2dhere.service")
    line = "profctl start --unit completed"
    assert shell.complete(line) == line + r"\\x2dhere.service "
    line = f"profctl top --cgroup {cgroup.path}/"
    assert shell.complete(line) == "profctl top --cgroup " + unit.path.replace("\\", r"\\") + " "


@pytest.mark.usefixtures("sessions")
def test_name_from_a_file_stays_text(shell, profd):
    path = shell.home / "a b.profd"
    profd.ctl("save", path, "--session", "nightly-ended")
    with sqlite3.connect(path) as database:
        database.execute("UPDATE session SET name = 'x$(touch ran)'")
    database.close()
    line = r"profctl top -i ~/a\ b.profd -s x"
    assert shell.complete(line) == line + r"\$\(touch\ ran\) "
    assert not (shell.home / "ran").exists()
