"""The timeline bar and its ruler."""
