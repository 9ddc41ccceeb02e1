"""Assertions that many tests make."""

import re

from harness.host import wait_until

NOBODY = 65534
AS_NOBODY = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
# One name for each format that `save` writes.
OUTPUTS = ("callgrind.out", "trace.json", "top.txt", "stacks.folded", "snapshot.profd", "a.pprof")


def assert_spun(stacks, *calls, ms, hz=999):
    """`calls` has the samples of `ms` of CPU time.

    A timer gives that count almost exactly. On a busy host, at worst, it is a Poisson count; the
    margin is four of its standard deviations, and a tenth for time that a hypervisor takes.
    """
    expected = ms * hz / 1000
    margin = 4 * expected**0.5 + expected / 10
    samples = stacks.through(*calls).samples
    assert samples > 0 and abs(samples - expected) <= margin, (
        f"{samples} samples in {calls}, not about {expected:.0f}; the hottest: {hottest(stacks)}"
    )


def assert_complete(stacks):
    """Every stack reaches a root, and is not marked otherwise."""
    assert stacks
    assert not hottest(stacks.unrooted())
    assert not hottest(stacks.where(lambda stack: stack.truncated))


def assert_refused(result, cause, cure):
    """It failed, and printed a line that matches `cause`, then one that matches `cure`."""
    assert result.returncode > 0
    assert result.stdout == ""
    assert re.search(f"(?:{cause}).*\n(?s:.*)(?:{cure})", result.stderr, re.I), result.stderr


def assert_agree(live, other):
    """Both functions give the same. The first asks a running daemon, which may yet learn the final
    CPU time of a process, so it is asked on both sides of the second."""
    def read_in_a_lull():
        before, theirs = live(), other()
        return live() == before and (before, theirs)

    ours, theirs = wait_until(read_in_a_lull, "the daemon's answer stays the same")
    assert theirs == ours


def keys_of_top(profctl):
    """What --by takes, as profctl's refusal lists it."""
    return re.search(r"one of (.*)\.", profctl("top", "--by", "?", status=2).stderr)[1].split(", ")


def formats_of_save(profctl):
    return re.findall(r"(\w+) \(\S*\*\S*\)", profctl("save", "-", status=2).stderr)


def hottest(stacks):
    """A few stacks, short enough for a failure's message."""
    return [
        f"{stack.count} {stack.comm} {';'.join(stack.user):.300} {';'.join(stack.kernel):.200}"
        for stack in sorted(stacks, key=lambda stack: -stack.count)[:5]
    ]


def only(items):
    items = list(items)
    assert len(items) == 1, items
    return items[0]
