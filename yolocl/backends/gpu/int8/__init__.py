"""int8 in the portable kernels: the host's side of kernels/gpu/int8."""
