"""Compiling a network for a backend, and calling it."""
