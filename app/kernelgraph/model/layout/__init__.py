"""How large nodes are on the canvas, and where they go."""
