"""The inspector: forms for the selected node, or for the graph."""
