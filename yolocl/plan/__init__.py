"""Turns a layer graph into fused stages over one arena of memory. Knows no OpenCL."""
