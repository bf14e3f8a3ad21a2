"""Graphs written out in other forms."""
