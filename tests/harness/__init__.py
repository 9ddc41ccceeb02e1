"""What the system tests and the benchmarks share: daemons, workloads and readers."""
