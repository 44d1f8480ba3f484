"""covary timed beside its peers. Run ``python -m benchmarks [SUITE ...]``."""
