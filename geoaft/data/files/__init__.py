"""Readers of the formats that users' own data comes in."""
