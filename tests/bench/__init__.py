"""Benchmarks: `make bench` runs them all, and `make bench BENCH=NAME` one."""
