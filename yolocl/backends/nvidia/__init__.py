"""Half-precision kernels for the tensor cores of NVIDIA GPUs, reached through inline PTX. No CUDA library is used."""
