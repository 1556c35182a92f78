"""Post-training quantisation: from trained weights and a few samples to int8 weights."""

from cnndsl.quantizing.quantize import quantize
from cnndsl.quantizing.report import Report

__all__ = ["Report", "quantize"]
