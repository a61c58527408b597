"""Speed, memory and quality, measured beside peers in one run. See docs/benchmarks.md."""
