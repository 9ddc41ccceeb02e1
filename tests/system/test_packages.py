"""Plain `make` only names what is missing, and installing it starts no service."""

import shutil

from checks import assert_refused
from harness.host import TESTS, run

# Stands in for an apt-get with no package lists yet; notes what a maintainer script would be told.
APT_GET = """#!/bin/sh
case "$*" in
*update*) touch lists ;;
*--download-only*) [ -e lists ] ;;
*) /usr/sbin/policy-rc.d; echo "$? $*" >installed; touch "$PWD/proof" ;;
esac
"""
# The host's own policy is played by one that allows everything, on mounts that nobody else sees.
INSTALL = """
mount -t tmpfs none /usr/sbin && mount -t tmpfs none /run && cp /bin/true /usr/sbin/policy-rc.d &&
PATH=$PWD:$PATH ./packages.sh install check &&
cmp /bin/true /usr/sbin/policy-rc.d && find /usr/sbin /run -type f
"""


def test_plain_make_names_a_missing_package(tmp_path):
    make = ("make", "-s", "-C", TESTS.parent, f"BUILD={tmp_path}", "BPFTOOL=/absent")
    result = run(*make, env={"PATH": "/usr/bin:/bin"}, status=2)
    assert_refused(result, "missing: bpftool", "apt-get install .*bpftool")
    assert not list(tmp_path.rglob("*.o"))


def test_install_takes_only_what_is_missing_and_forbids_services_meanwhile(tmp_path):
    shutil.copy(TESTS.parent / "packaging/packages.sh", tmp_path)
    (tmp_path / "packages.txt").write_text(
        f"check wanted {tmp_path}/proof\ncheck present <stdio.h>\nbench unwanted /absent\n"
    )
    (tmp_path / "apt-get").write_text(APT_GET)
    (tmp_path / "apt-get").chmod(0o755)

    result = run("unshare", "--mount", "sh", "-c", INSTALL, cwd=tmp_path)
    assert result.stdout.splitlines() == ["Installing wanted", "/usr/sbin/policy-rc.d"]
    policy, *arguments = (tmp_path / "installed").read_text().split()
    assert policy == "101" and (tmp_path / "lists").exists()
    assert arguments[-4:] == ["install", "--no-install-recommends", "--no-remove", "wanted"]
