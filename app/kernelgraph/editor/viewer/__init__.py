"""The viewer, and its view for each kind of preview."""
