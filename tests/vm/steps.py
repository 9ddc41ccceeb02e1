"""What many guest tests do. Emulation makes sample counts meaningless, so none is checked."""

from datetime import datetime

from checks import assert_complete

INSTALL = "dpkg --install /opt/profd.deb"
SPIN = "/opt/alpha 1000"
DROP_IN = "/etc/profd/profd.conf.d/test.conf"
# Tests restart it more often than systemd's limit allows.
RESTART = "systemctl reset-failed profd.service profd.socket; systemctl restart profd"


def configured(guest, setting):
    """A context in which the service has been restarted with `setting`."""
    return guest.changed(f"echo {setting} >{DROP_IN}; {RESTART}", f"rm {DROP_IN}; {RESTART}")


def messages(guest, *matches):
    """What the running daemon has logged."""
    invocation = f"_SYSTEMD_INVOCATION_ID={guest.show('InvocationID')}"
    return [entry["MESSAGE"] for entry in guest.journal(invocation, *matches)]


def check(guest, name):
    return {each["name"]: each for each in guest.ctl.json("check")["checks"]}[name]


def seconds(thing):
    """The duration of a process or a session."""
    start, end = (datetime.fromisoformat(thing[key]) for key in ("start", "end"))
    return (end - start).total_seconds()


def assert_spins(stacks, function="alpha"):
    """`function` was sampled, always with its callers up to the program's entry."""
    spinning = stacks.through(function)
    assert_complete(spinning)
    assert spinning == spinning.through("main", function)
