"""Metrics, splits, the benchmark protocol and its report."""
