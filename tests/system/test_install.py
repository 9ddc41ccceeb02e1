"""`make install` from a clone, and what it leaves. All of it goes to temporary directories."""

import re
import shutil

import pytest
from checks import assert_spun
from harness.host import TESTS, run
from harness.workloads import spinner

ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
TOP = TESTS.parent


def make(directory, *arguments, **options):
    command = ("make", "-s", "-j2", "-C", directory, "CFLAGS=-O0", *arguments)
    return run(*command, env=ENVIRONMENT, **options)


def git(directory, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@profd.example")
    return run("git", "-C", directory, *identity, *arguments, env=ENVIRONMENT).stdout


def files(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A clone of this tree, uncommitted changes included, after a plain `make`."""
    origin, clone = tmp_path_factory.mktemp("origin"), tmp_path_factory.mktemp("clone")
    git(origin, "init")
    git(origin, f"--work-tree={TOP}", "add", "--all")
    git(origin, "commit", "--message=All")
    git(clone, "clone", origin.as_uri(), ".")
    make(clone)
    return clone


def test_installed_tree_records_without_the_clone_or_a_compiler(clone, tmp_path, profctl):
    prefix, moved, away = tmp_path / "prefix", tmp_path / "moved", tmp_path / "away"
    make(clone, "install", f"PREFIX={prefix}")
    assert git(clone, "status", "--porcelain") == ""

    unit = (prefix / "lib/systemd/system/profd.service").read_text()
    assert f"ExecStart={prefix}/sbin/profd" in unit and "/usr/sbin/profd" not in unit
    (prefix / "etc/profd/profd.conf.d/site.conf").write_text("Frequency=77\n")
    assert "Frequency=77" in run(prefix / "sbin/profd", "--check-config").stdout

    # The other tests need the clone, so it is back afterwards; until then nothing is at its path.
    clone.rename(away)
    try:
        for tree in (prefix, moved):
            prefix.rename(tree)
            output = tmp_path / f"{tree.name}.profd"
            command = (tree / "bin/profctl", "record", "-F", 999, "-o", output, "--")
            environment = {"PATH": "/nonexistent", "PROFD_SOCKET": str(profctl.socket)}
            run(*command, spinner("alpha"), 200, env=environment, cwd=tmp_path)
            assert_spun(profctl.select("-i", output).stacks(), "main", "alpha", ms=200)
    finally:
        away.rename(clone)


@pytest.mark.parametrize("prefix", ["/usr", "/usr/local", "/opt/profd"])
def test_uninstall_leaves_nothing(clone, tmp_path, prefix):
    place = (f"DESTDIR={tmp_path}/a root", f"PREFIX={prefix}")
    root = tmp_path / "a root"
    make(clone, "install", *place, umask=0o077)
    config = "opt/profd/etc" if prefix == "/opt/profd" else "etc"
    outside = {name for name in files(root) if not f"/{name}".startswith(f"{prefix}/")}
    assert outside <= {"etc/profd/profd.conf"}
    assert (root / config / "profd/profd.conf").exists()
    for path in root.rglob("*"):
        assert path.stat().st_mode & 0o777 in (0o644, 0o755), path
        assert path.is_dir() or bytes(tmp_path) not in path.read_bytes(), path

    module = next(root.rglob("profd_mark"))
    run("/usr/bin/python3", "-c", "import profd_mark", env={"PYTHONPATH": str(module.parent)})
    make(clone, "uninstall", *place)
    assert not list(root.iterdir())


def test_changed_config_outlives_install_and_uninstall(clone, tmp_path):
    config = tmp_path / "etc/profd/profd.conf"
    config.parent.mkdir(parents=True)
    config.write_text("Frequency=7\n")
    for target in ("install", "uninstall"):
        assert "Kept" in make(clone, target, f"DESTDIR={tmp_path}").stdout
        assert config.read_text() == "Frequency=7\n"
    assert files(tmp_path) == {"etc/profd/profd.conf"}


@pytest.mark.parametrize("prefix", ["relative", "/two words", ""])
def test_bad_prefix_is_refused(clone, tmp_path, prefix):
    result = make(clone, "install", f"DESTDIR={tmp_path}/", f"PREFIX={prefix}", status=2)
    assert f"cannot install under '{prefix}'. Set PREFIX to an absolute path" in result.stderr
    assert not list(tmp_path.iterdir())


def test_commented_config_shows_the_defaults(tmp_path, public):
    config = shutil.copy(TOP / "packaging/profd.conf", tmp_path / "commented")
    shown = re.findall(r"^#(\w+=.*)$", config.read_text(), re.MULTILINE)
    (tmp_path / "active").write_text("\n".join(shown))
    check = (public / "profd", "--check-config", "--config")
    defaults = run(*check, "/dev/null").stdout
    for path in (config, tmp_path / "active"):
        result = run(*check, path)
        assert (result.stdout, result.stderr) == (defaults, "")
    assert set(re.findall(r"^\w+=", defaults, re.MULTILINE)) <= {
        line[: line.index("=") + 1] for line in shown
    }
