"""The HTML report, rendered from stores and locks alone."""
