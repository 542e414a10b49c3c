"""Portable OpenCL C 1.2 kernels for GPUs of any vendor."""
