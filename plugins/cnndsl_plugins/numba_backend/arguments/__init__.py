"""The records in which planning tells a kernel what to do.

To a kernel, memory is one array of 4-byte cells, so addresses and strides count floats. Those of
a narrow tensor count its own values. Images are lists of pixels, each of a whole number of vectors.
A table is an array of 32-bit offsets, in which a negative entry stands for padding. The address 0
means that there is none.
"""
