"""The tensor operators that ONNX and PyTorch have in common, as stages. They work on `views`."""
