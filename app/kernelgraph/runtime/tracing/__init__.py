"""Evaluating a graph on symbols, which gives its program."""
