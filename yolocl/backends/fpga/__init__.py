"""The pipeline for Intel FPGAs: one circuit, compiled once, that runs a network pass by pass."""
