"""The timeline bar, its ruler, and the keys on it and in the curve editor."""
