"""A checked network: the layer API, the graph of layers, and tracing it to a Program."""
