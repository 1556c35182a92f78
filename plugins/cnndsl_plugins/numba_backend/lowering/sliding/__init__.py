"""Lowers the ops that slide a window: convolutions, pools, resampling and their gradients."""
