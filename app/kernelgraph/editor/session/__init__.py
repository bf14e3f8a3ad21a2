"""Keeping the document evaluated, and moving it through time."""
