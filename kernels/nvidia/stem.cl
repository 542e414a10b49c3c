// A network's first convolution, which reads an image of four channels, on the tensor cores of sm_80 and later.
// It is bound by memory, so it keeps its weights in registers and uses no local memory.
//
// One pixel is one thread's share of an mma step: lane 4r + q takes tap q of each of the window's rows.
// Weights are [row][8 filters][lane], and the biases follow them.
//
// STAGE      the Stage, as an initialiser: with its sizes known, little index arithmetic is left
// ROWS       of the window, which is at most four wide
// FRAGMENTS  filters / 32
// ROUNDS     blocks of 16 pixels that a warp makes

#define STAGE_SPACE
#define GROUP_SIZE 128
#include "nvidia/ptx.cl"
#include "nvidia/stage.cl"
#include "nvidia/result.cl"

INLINE void fetch_windows(uint2 *to, global const ushort *source, const Stage *s, uint pixel, uint pixels) {
    uint lane = get_local_id(0) % 32, column = lane % 4;
    UNROLLED(h, 2) {
        uint2 window = locate_window(s, pixel + lane / 4 * 2 + h, pixels);
        UNROLLED(row, ROWS) {
            uint2 tap = (uint2)((row * s->in_width + column) * s->in.pitch, 1u << row | 0x10000u << column);
            bool inside = column < s->window_width.value && is_inside(window, tap);
            to[2 * row + h] = inside ? *(global const uint2 *)(source + (window.x + tap.x)) : (uint2)0;
        }
    }
}

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
void stem(global const ushort *restrict source, global ushort *arena, global const uint2 *restrict constants, int pixels) {
    DECLARE_WARP(warp);
    const Stage stage = STAGE;
    uint lane = get_local_id(0) % 32, pixel = get_group_id(0) * (64 * ROUNDS) + get_local_id(0) / 32 * 16;
    uint2 weights[ROWS][4 * FRAGMENTS], now[2 * ROWS], next[2 * ROWS];
    float4 bias[FRAGMENTS][2];
    fetch_windows(next, source, &stage, pixel, pixels);
    UNROLLED(row, ROWS) UNROLLED(j, 4 * FRAGMENTS) weights[row][j] = constants[(row * 4 * FRAGMENTS + j) * 32 + lane];
    UNROLLED(f, FRAGMENTS) UNROLLED(i, 2)
        bias[f][i] = ((global const float4 *)(constants + ROWS * FRAGMENTS * 128))[8 * f + lane % 4 * 2 + i];

    _Pragma("unroll 1") for (int round = 0; round < ROUNDS; round++, pixel += 64) {
        float sums[16 * FRAGMENTS];
        UNROLLED(i, 2 * ROWS) now[i] = next[i];
        if (round + 1 < ROUNDS) fetch_windows(next, source, &stage, pixel + 64, pixels);
        UNROLLED(f, FRAGMENTS) start_fragment(sums + 16 * f, bias[f][0], bias[f][1]);
        UNROLLED(row, ROWS) UNROLLED(j, 4 * FRAGMENTS) mma(warp, sums + 4 * j, now[2 * row], now[2 * row + 1], weights[row][j]);
        write_fragments(warp, arena, &stage, sums, FRAGMENTS, pixel, pixels, 0);
    }
}
