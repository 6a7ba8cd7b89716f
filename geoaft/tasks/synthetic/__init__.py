"""Imitating a teacher whose geometry is known."""
