"""Times yolocl beside other engines. See docs/performance.md."""
