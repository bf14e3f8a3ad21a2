"""Graphs as data: types, node specs, edits and the file format. No Warp and no Qt."""
