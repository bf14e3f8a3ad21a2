"""Keeps the document evaluated, and plays it back."""
