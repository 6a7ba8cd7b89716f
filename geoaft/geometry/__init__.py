"""Geometry families, the gated residual and attention with it."""
