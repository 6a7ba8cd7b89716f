"""Attaching any method to a Hugging Face model, and saving and loading the result."""
