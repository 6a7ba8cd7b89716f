"""Scores that were computed outside GeoAFT: result tables, and lm-evaluation-harness's logs."""
