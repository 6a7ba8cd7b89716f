"""What the Snakefile and the command line call."""
