"""Convolution for CPUs: SIMD vectors, blocks held in registers, and work-groups of one item."""
