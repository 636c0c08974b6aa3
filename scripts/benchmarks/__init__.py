"""Ours beside each peer. Start it through scripts/benchmark, and see docs/performance.md for the method."""
