"""Passes: a Program becomes one of fewer, fused ops."""
