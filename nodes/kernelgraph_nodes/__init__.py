"""The built-in node library: one package a family, each named by an entry point."""
