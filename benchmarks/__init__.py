"""Speed and memory, measured beside the peers. See `docs/benchmarks.md`."""
