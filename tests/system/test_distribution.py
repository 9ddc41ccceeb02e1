"""What the Debian and RPM packages hold. The guests of tests/vm install the Debian one."""

import re

import pytest
from checks import assert_refused
from harness.host import BUILD, TESTS, run

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
MAKE = ("make", "-s", "-C", TESTS.parent)
PROGRAMS = ("/usr/sbin/profd", "/usr/bin/profctl", "/usr/libexec/profd/profd-worker")
CONFIG = "/etc/profd/profd.conf"
IN_BOTH = (
    *PROGRAMS,
    CONFIG,
    "/etc/profd/profd.conf.d",
    "/usr/include/profd/mark.h",
    "/usr/lib/sysusers.d/profd.conf",
    "/usr/share/bash-completion/completions/profctl",
    "/usr/share/doc/profd/docs/profctl.md",
    "/usr/share/man/man1/profctl.1.gz",
    "/usr/share/man/man5/profd.conf.5.gz",
    "/usr/share/man/man8/profd.8.gz",
)


@pytest.fixture(scope="module")
def deb():
    run(*MAKE, f"BUILD={BUILD}", "deb", env={"PATH": PATH})
    return BUILD / "profd.deb"


@pytest.fixture(scope="module")
def unpacked(deb, tmp_path_factory):
    root = tmp_path_factory.mktemp("deb") / "root"
    run("dpkg-deb", "--raw-extract", deb, root)
    return root


def test_deb_is_lintian_clean(deb):
    result = run("lintian", "--pedantic", "--no-override", "--fail-on=error,warning,pedantic", deb)
    assert result.stdout == ""


def test_deb_holds_the_product(unpacked):
    expected = (
        *IN_BOTH,
        "/lib/systemd/system/profd.service",
        "/lib/systemd/system/profd.socket",
        "/usr/lib/python3/dist-packages/profd_mark/__init__.py",
        "/usr/share/zsh/vendor-completions/_profctl",
    )
    assert [path for path in expected if not (unpacked / path[1:]).exists()] == []
    assert (unpacked / "DEBIAN/conffiles").read_text() == f"{CONFIG}\n"
    # dpkg would take the history's directory away with the package.
    assert not (unpacked / "var").exists()


def test_deb_needs_only_libraries_and_systemd(deb):
    depends = run("dpkg-deb", "--field", deb, "Depends").stdout.strip().split(", ")
    assert [name for name in depends if not re.match("lib|zlib|systemd", name)] == []
    assert not re.search("-dev|debuginfod", " ".join(depends))
    assert "libdebuginfod1" in run("dpkg-deb", "--field", deb, "Suggests").stdout


@pytest.mark.parametrize("program", PROGRAMS)
def test_deb_programs_are_hardened(unpacked, program):
    elf = run("readelf", "-W", "--segments", "--dynamic", "--dyn-syms", unpacked / program[1:])
    for sign in ("Flags: NOW PIE", "GNU_RELRO", "__stack_chk_fail", "printf_chk"):
        assert sign in elf.stdout
    assert not re.search("RPATH|RUNPATH|GNU_STACK.*RWE", elf.stdout)


def test_make_deb_names_a_missing_package(tmp_path):
    result = run(*MAKE, f"BUILD={tmp_path}", "BPFTOOL=/absent", "deb", env={"PATH": PATH}, status=2)
    assert_refused(result, "missing: bpftool", "apt-get install .*bpftool")


def test_rpm_holds_the_product(tmp_path):
    (tmp_path / ".rpmrc").write_text("optflags: x86_64 -O0\n")  # for speed
    environment = {"PATH": PATH, "HOME": str(tmp_path)}
    run(*MAKE, f"BUILD={tmp_path}", "rpm", env=environment)

    def query(option):
        return run("rpm", "-qp", option, tmp_path / "profd.rpm", env=environment).stdout.split()

    # Whether man pages are compressed is the distribution's choice.
    listed = {path.removesuffix(".gz") for path in query("--list")}
    expected = (*IN_BOTH, "/usr/lib/systemd/system/profd.service")
    assert [path for path in expected if path.removesuffix(".gz") not in listed] == []
    assert query("--configfiles") == [CONFIG]
    assert query("--queryformat=%{VERSION}")[0] in run(BUILD / "profd", "--version").stdout.split()
