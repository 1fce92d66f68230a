"""Kept for the pickles that name it."""
