"""The editor's evaluation, through time."""
