"""Attaching to Hugging Face models; saving; quantising."""
