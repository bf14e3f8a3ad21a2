"""The built-in node library: one module a family, each named by an entry point."""
