"""Studies whose truth is known, for `benchmarks.error_rates` and the tests."""
