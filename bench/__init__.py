"""The benchmark: fannroute beside its peers. docs/benchmarks.md gives the method."""
