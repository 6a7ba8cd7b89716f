"""Metrics that are not means of per-example scores, and their jackknife."""
