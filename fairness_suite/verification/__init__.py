"""Checking a report folder after the fact, with no model and no torch."""
