"""Search, selection, final fits and cost measurement."""
