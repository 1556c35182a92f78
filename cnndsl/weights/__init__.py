"""Weights, what was learned with them, and which network they belong to."""

from cnndsl.weights.metadata import InputMetadata, Metadata, OutputMetadata
from cnndsl.weights.quantization import Quantization
from cnndsl.weights.reading import read_weights
from cnndsl.weights.weights import Weights, initial_weights

__all__ = [
    "InputMetadata",
    "Metadata",
    "OutputMetadata",
    "Quantization",
    "Weights",
    "initial_weights",
    "read_weights",
]
