"""Graphs made from other kinds of program."""
