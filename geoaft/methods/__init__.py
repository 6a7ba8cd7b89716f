"""GeoAFT, its comparators and its controls, behind one interface."""
