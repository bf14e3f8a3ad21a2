"""The arrays nodes."""
