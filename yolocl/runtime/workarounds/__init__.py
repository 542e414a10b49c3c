"""One module for each quirk of a driver or of pyopencl."""
