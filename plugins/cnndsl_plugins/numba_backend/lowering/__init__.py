"""Lowering: a fused Program becomes a Plan. It is plain NumPy, and runs no kernel."""
