"""int8 on a CPU: the host's side of kernels/cpu/int8."""
