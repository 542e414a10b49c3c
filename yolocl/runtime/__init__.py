"""OpenCL itself: finding devices, building and caching programs, and launching kernels."""

import os

# yolocl has its own cache. pyopencl's is opened on import, which fails in a read-only home.
os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
