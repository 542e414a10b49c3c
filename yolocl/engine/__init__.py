"""What all backends share: their protocols, and the engine that runs a plan on an OpenCL device."""

import yolocl.runtime  # noqa: F401  (it sets pyopencl up, so it comes before any import of that)
