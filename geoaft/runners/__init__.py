"""What carries out a job: GeoAFT's own training, a user's command, or an import of results."""
