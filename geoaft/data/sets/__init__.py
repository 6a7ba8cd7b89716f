"""The registered data sets, their catalogue, and the fetching of their files."""
