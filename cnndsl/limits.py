"""The stated limits, each set above real use. Input past one is refused at once."""

SOURCE_BYTES = 2_000_000
TOKENS = 400_000
WORD = 1_000
NESTING = 64
EXPANSION_STEPS = 1_000_000
LAYERS = 20_000
NUMBER = 2**31 - 1
SIDE = 65_536
LENGTH = 2**28  # of a 1-D signal
FIXED_VALUES = 2**24  # that one layer's text spreads into, as a fixed filter does over channels
INDEX = 2**24  # rows of an embedding; float32 holds every whole number up to it
IMAGE_PIXELS = 120_000_000
SAMPLE_VALUES = 2**29  # in one volume or stack, or in the part of a sound that is read
SAMPLE_RATE = 1_000_000  # hertz
RESAMPLING = 1_000  # the ratio of two sample rates
UNPACKED_BYTES = 2**31
TABLE_BYTES = 2**30
TABLE_LINES = 5_000_000
TABLE_COLUMNS = 1_000_000
DESIGNS = 1_000  # in one comparison
THREADS = 256
FIGURE_INCHES = 200  # a side of a PNG or PDF; PDF readers open no larger page
FIGURE_PIXELS = 50_000_000
FIGURE_TANGLE = 900  # boxes of a graph that cannot be broken into columns
EXPLAINED_LAYERS = 1_000
EXPLAINED_VALUES = 20_000_000  # in one channel of every layer together
