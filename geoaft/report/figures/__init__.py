"""The report's figures, laid out in points: a layout engine would draw each one twice."""
