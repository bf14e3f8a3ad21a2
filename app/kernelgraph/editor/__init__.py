"""The desktop editor. Only this package imports Qt."""
