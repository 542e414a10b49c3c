"""Each backend turns a plan's stages into kernel launches; the engine runs them."""

import yolocl.runtime  # noqa: F401  (it sets pyopencl up, so it comes before any import of that)
