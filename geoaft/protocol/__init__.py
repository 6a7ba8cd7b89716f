"""Preregistrations: their schema, freezing, amendments and the plan of cells."""
