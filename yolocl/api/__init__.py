"""What `import yolocl` gives: `load`, `Model` and `RayDetector`. They check arguments and call the pipeline."""
