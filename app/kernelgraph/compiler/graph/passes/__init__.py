"""Passes from one program to another."""
