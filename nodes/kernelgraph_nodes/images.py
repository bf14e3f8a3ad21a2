"""The images nodes."""
