"""The graph's file, its drafts, and what is remembered between runs."""
