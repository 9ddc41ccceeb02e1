"""Sampled CPU time is the kernel's count, even of work that keeps step with the sampling rate."""

from harness.periodic import run_periodic


def test_work_that_repeats_at_the_sampling_rate_is_measured_by_each_session(profd):
    """A timer in step with the work gives a part all of the samples or none: it is out by 67% at
    the least. One out of step is within 3% on a quiet host, which the accuracy benchmark shows. On
    a busy one the count is at worst a Poisson count; the margin is four of its standard
    deviations, and a fifth for time that a hypervisor takes."""
    with profd.session(hz=1000) as one, profd.session("--interval", 2000, hz=None) as other:
        parts = run_periodic(period_ms=1, duration_ms=3000)
    for recording, period_ns in ((one, 1e6), (other, 2e6)):
        for part in parts:
            assert abs(part.error(recording)) <= 4 * (period_ns / part.cpu_ns) ** 0.5 + 0.2, part
