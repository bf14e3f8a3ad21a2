"""The action table, and all that is made from it."""
