"""Predicting hidden latents, under a fixed or a learned distance."""
