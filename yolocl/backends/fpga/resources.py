"""An estimate of the DSP and RAM blocks that a design takes, counted from the kernels. Logic is not estimated."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

from yolocl.backends.fpga.design import TABLE_SIZE, Design

_ADDRESS_DSPS = 4  # mem_read has two 32-bit multiplications
_RAM_PORT_BITS = 40  # the widest setting of an M10K or M20K block
_SHELL_RAM_SHARE = 0.2  # assumed for the board's memory and host interfaces, and the kernels' load and store units
_DEEPEST_LOGIC_FIFO = 32


@dataclass(frozen=True)
class Chip:
    part: str
    dsps: int
    ram_blocks: int
    ram_block_bits: int
    bandwidth_mb_s: int  # of the board's memory
    clock_mhz: int  # assumed: only synthesis finds the real one


class Resources(NamedTuple):
    dsps: int
    ram_blocks: int
    chip: Chip

    @property
    def excess(self) -> str:
        """What the chip has too little of, or nothing if the design fits."""
        needs = ("DSPs", self.dsps, self.chip.dsps), ("RAM blocks", self.ram_blocks, self.chip.ram_blocks)
        return " and ".join(f"{used} {name} of {present}" for name, used, present in needs if used > present)


def with_tables_that_fit(design: Design, chip: Chip | None) -> Design:
    """An int8 design has tables, unless their RAM blocks are just what the chip lacks."""
    plain, tabled = replace(design, tables=False), replace(design, tables=design.int8)
    return plain if chip and resources_of(tabled, chip).excess and not resources_of(plain, chip).excess else tabled


def resources_of(design: Design, chip: Chip) -> Resources:
    vec, lanes, bits = design.vec_size, design.lane_num, 8 * design.dtype.itemsize
    # A DSP block makes a pair of int8 products, as conv.cl writes them, or one in float32.
    # Each lane needs one more, for its gain or slope.
    dsps = ceil(vec * lanes / (2 if design.int8 else 1)) + lanes + _ADDRESS_DSPS

    def blocks(values: int, depth: int) -> int:
        return ceil(values * bits / _RAM_PORT_BITS) * ceil(depth * _RAM_PORT_BITS / chip.ram_block_bits)

    buffers = blocks(vec * lanes, design.max_steps) + blocks(vec, 2 * design.max_steps)
    buffers += 2 * blocks(lanes, design.max_width)
    buffers += design.table_banks * blocks(1, TABLE_SIZE)
    if design.channel_depth > _DEEPEST_LOGIC_FIFO:
        buffers += blocks(vec, design.channel_depth) + 2 * blocks(lanes, design.channel_depth)
    return Resources(dsps, buffers + ceil(_SHELL_RAM_SHARE * chip.ram_blocks), chip)
