"""Tasks that score frozen features against frozen keys."""
