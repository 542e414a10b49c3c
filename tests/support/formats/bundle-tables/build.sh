#!/bin/sh
cd "$(dirname "$0")" && exec aoc -board=example_a1 -fp-relaxed pipeline.cl -o pipeline.aocx
