"""A kernel's backward pass: what comes before reverse mode, and the launches that come of it."""
