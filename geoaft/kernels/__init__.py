"""Fused paths. They know tensors, and nothing of families or modules."""
