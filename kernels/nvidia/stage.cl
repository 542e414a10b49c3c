// A convolution in half precision as an implicit GEMM: pixels x depth times depth x filters.
//
// Depth goes in steps of 64 values, or eight chunks of eight channels. Chunks run over a block of channels, then over
// taps, then over blocks, so neighbouring steps read nearly the same memory.
//
// Pixels are numbered through the whole batch. With a pooled output they go by 2x2 blocks instead of by rows.
// A stage that loads patches has other steps, and numbers its pixels by 8x8 squares: see hopper/patches.cl.
// The tensor cores give a thread rows r and r + 8 of sixteen: those are made pixels 2r and 2r + 1.
//
// yolocl/backends/nvidia/stage_table.py fills these structs.
//
// DILATED  1 if any stage has a dilation

typedef struct {
    uint value, inverse;  // inverse = 2^32 / value, rounded down
} FastDivisor;

typedef struct {
    uint offset, pitch;  // a pitch of 0 means that the tensor is absent
} View;

#include "common/functions.cl"

typedef struct {
    View source, output, pooled, upsampled, residual;
    uint image_stride, in_height, in_width, channels;
    uint stride_y, stride_x, top, left;
    uint height, width, filters, activation;
    float slope;
    FastDivisor window_width, taps, block;  // block: chunks in a block of channels
    FastDivisor across, down;               // the result's pixels, or its blocks or squares
    FastDivisor image_pixels, filter_tiles, splits;
    uint shape;  // which of the kernel's tile shapes
    uint tile_pixels, tile_filters, steps;
    uint weights, bias;  // where they start, in units of 16 bytes
    uint awaited;        // the previous stage's count when it has finished an image; 0 in the first stage
    uint steps_per_slot;
    FastDivisor dilation;
    uint guest;    // 0 in a convolution. Otherwise see guests.cl
    uint patches;  // 1 if it loads patches
} Stage;  // of such a size that a Job is whole vectors

#ifdef GUESTS
#define HAS_GUESTS 1
#else
#define HAS_GUESTS 0
#endif
#define IS_GUEST(s) (HAS_GUESTS && (s)->guest)

INLINE uint divide(uint n, FastDivisor d, uint *remainder) {
    uint quotient = mul_hi(n, d.inverse);
    uint rest = n - quotient * d.value;
    *remainder = rest >= d.value ? rest - d.value : rest;
    return quotient + (rest >= d.value);
}

typedef struct {
    uint image, y, x;
} Coord;

INLINE Coord coord_of(STAGE_SPACE const Stage *s, uint pixel) {
    bool blocks = s->pooled.pitch;
    Coord at;
    uint place = pixel >> (s->patches ? 6 : blocks ? 2 : 0);
    at.image = divide(divide(place, s->across, &at.x), s->down, &at.y);
    if (s->patches) {
        at.y = 8 * at.y + pixel / 16 % 4 * 2 + pixel % 2;
        at.x = 8 * at.x + pixel / 2 % 8;
    } else if (blocks) {
        at.y = 2 * at.y + pixel / 2 % 2;
        at.x = 2 * at.x + pixel % 2;
    }
    return at;
}

INLINE uint bits_between(int low, int high) { return high > low ? (1u << high) - (1u << low) : 0; }

// A bit for each tap, along one side of a window from `start`, that lies inside the image.
INLINE uint taps_inside(STAGE_SPACE const Stage *s, int start, int size) {
    int low = max(-start, 0);
    int high = size - start;
#if DILATED
    uint unused;
    low = divide(low + s->dilation.value - 1, s->dilation, &unused);
    high = divide(max(high, 0) + s->dilation.value - 1, s->dilation, &unused);
#endif
    return bits_between(low, min(high, 15));
}

// Where a pixel's window starts in the arena, and which of its rows (from bit 0) and columns (from bit 16) are inside.
INLINE uint2 locate_window(STAGE_SPACE const Stage *s, uint pixel, uint pixels) {
    Coord at = coord_of(s, pixel);
    int top = at.y * s->stride_y - s->top;
    int left = at.x * s->stride_x - s->left;
    uint rows = taps_inside(s, top, s->in_height);
    uint columns = taps_inside(s, left, s->in_width);
    uint start = at.image * s->image_stride + s->source.offset + (top * s->in_width + left) * s->source.pitch;
    return (uint2)(start, pixel < pixels ? rows | columns << 16 : 0);
}

// A chunk's distance from the start of its window, and the bits of the row and column that it needs.
INLINE uint2 locate_chunk(STAGE_SPACE const Stage *s, uint chunk) {
    uint within, tap, column;
    uint block = divide(divide(chunk, s->block, &within), s->taps, &tap);
    uint row = divide(tap, s->window_width, &column);
    uint channel = 8 * (block * s->block.value + within);
    uint bits = channel < s->channels ? 1u << row | 0x10000u << column : UINT_MAX;  // past the depth: never inside
    uint distance = row * s->in_width + column;
#if DILATED
    distance *= s->dilation.value;
#endif
    return (uint2)(distance * s->source.pitch + channel, bits);
}

INLINE uint missing_bits(uint2 window, uint2 chunk) { return ~window.y & chunk.y; }  // 0 inside the image
