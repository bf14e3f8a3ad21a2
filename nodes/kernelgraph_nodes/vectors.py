"""The vectors nodes."""
