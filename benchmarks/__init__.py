"""envwire beside its peers, on the same workloads and the same machine. Run `python -m benchmarks --help`."""
