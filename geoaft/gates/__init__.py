"""Statistics, verdicts and the audit."""
