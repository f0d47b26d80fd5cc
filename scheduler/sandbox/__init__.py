"""A real local control plane, for the demo, tests and benchmarks."""
