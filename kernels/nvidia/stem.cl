// A network's first convolution, which reads an image of four channels, on the tensor cores of sm_75 and later.
// It is bound by memory, so a group reads its patch of the image once, and keeps the weights in registers.
//
// A group makes TILE_ROWS x 32 pixels, and a warp 2 x 16 at a time, so that each thread holds a 2x2 block to pool.
// One input pixel is one thread's share of an mma step: lane 4r + q takes tap q of each of the window's rows.
// Weights are [row][8 filters][lane], and the biases follow them.
//
// STAGE               the Stage, as an initialiser: with its sizes known, little index arithmetic is left
// ROWS                of the window, which is at most four wide
// STRIDE_Y, STRIDE_X  of the window
// FRAGMENTS           filters / 32
// CHANNELS            if defined, `source` is an upload of frames, which are resized as the patch is read

#define STAGE_SPACE
#define GROUP_SIZE 128
#include "nvidia/ptx.cl"
#include "nvidia/stage.cl"
#include "nvidia/epilogue.cl"
#ifdef CHANNELS
#include "common/frames.cl"
#endif

#define PATCH_HEIGHT ((TILE_ROWS - 1) * STRIDE_Y + ROWS)
#define PATCH_WIDTH (31 * STRIDE_X + 4)
#define PATCH_LOADS ((PATCH_HEIGHT * PATCH_WIDTH + GROUP_SIZE - 1) / GROUP_SIZE)

INLINE uint2 input_pixel(global const ushort *source, const Stage *s, uint image, uint y, uint x) {
#ifdef CHANNELS
    float4 value = input_from_frame((global const uchar *)source, ((global const FrameLayout *)source)[image], y, x);
    return (uint2)(pack_halves(value.x, value.y), pack_halves(value.z, value.w));
#else
    uint at = image * s->image_stride + s->source.offset + (y * s->in_width + x) * s->source.pitch;
    return *(global const uint2 *)(source + at);
#endif
}

// `sums` is a fragment for each of the block's two rows.
INLINE void write_block(global ushort *arena, const Stage *s, float *sums, Coord at, uint filter) {
    uint image = at.image * s->image_stride;
    bool pool_first = !s->output.pitch && s->activation == LINEAR;  // a monotonic activation commutes with max
    uint4 chunks[4];
    if (pool_first) UNROLLED(i, 16) sums[i] = fmax(sums[i], sums[16 + i]);
    UNROLLED(row, 2) if (row == 0 || !pool_first) {
        activate_fragments(s, sums + 16 * row, 1);
        UNROLLED(h, 2) {
            chunks[2 * row + h] = pack_chunk(sums + 16 * row, h);
            if (s->output.pitch && at.y + row < s->height && at.x + h < s->width && filter < s->filters)
                *chunk_of(arena, s->output, image, (at.y + row) * s->width + at.x + h, filter) = chunks[2 * row + h];
        }
    }
    if (s->pooled.pitch && at.y < s->height && at.x < s->width && filter < s->filters) {
        uint4 largest = max_chunks(chunks[0], chunks[1]);
        if (!pool_first) largest = max_chunks(largest, max_chunks(chunks[2], chunks[3]));
        *chunk_of(arena, s->pooled, image, at.y / 2 * s->across.value + at.x / 2, filter) = largest;
    }
}

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
void stem(global ushort *arena, global const uint2 *constants, global const ushort *source) {
    local uint2 patch[PATCH_LOADS * GROUP_SIZE];
    DECLARE_WARP(warp);
    const Stage stage = STAGE;
    uint t = get_local_id(0);
    uint lane = t % 32;
    uint image = get_group_id(2);
    uint top = get_group_id(1) * TILE_ROWS;
    uint left = get_group_id(0) * 32;
    uint2 loaded[PATCH_LOADS], weights[ROWS][4 * FRAGMENTS];
    float4 bias[FRAGMENTS][2];
    UNROLLED(i, PATCH_LOADS) {
        uint row = (i * GROUP_SIZE + t) / PATCH_WIDTH;
        uint column = (i * GROUP_SIZE + t) % PATCH_WIDTH;
        uint y = top * STRIDE_Y + row - stage.top;
        uint x = left * STRIDE_X + column - stage.left;
        bool inside = row < PATCH_HEIGHT && y < stage.in_height && x < stage.in_width;
        loaded[i] = inside ? input_pixel(source, &stage, image, y, x) : (uint2)0;
    }
    UNROLLED(row, ROWS) UNROLLED(j, 4 * FRAGMENTS) weights[row][j] = constants[(row * 4 * FRAGMENTS + j) * 32 + lane];
    UNROLLED(f, FRAGMENTS) UNROLLED(i, 2)
        bias[f][i] = ((global const float4 *)(constants + ROWS * FRAGMENTS * 128))[8 * f + lane % 4 * 2 + i];
    UNROLLED(i, PATCH_LOADS) patch[i * GROUP_SIZE + t] = loaded[i];
    barrier(CLK_LOCAL_MEM_FENCE);

    uint x = t / 32 % 2 * 16 + lane / 4 * 2;
    _Pragma("unroll 1") for (uint y = t / 64 * 2; y < TILE_ROWS; y += 4) UNROLLED(f, FRAGMENTS) {
        float sums[32];
        UNROLLED(block_row, 2) {
            start_fragment(sums + 16 * block_row, bias[f][0], bias[f][1]);
            UNROLLED(row, ROWS) {
                local const uint2 *taps = patch + ((y + block_row) * STRIDE_Y + row) * PATCH_WIDTH
                                        + x * STRIDE_X + lane % 4;
                UNROLLED(j, 4)
                    mma(warp, sums + 16 * block_row + 4 * j, taps[0], taps[STRIDE_X], weights[row][4 * f + j]);
            }
        }
        write_block(arena, &stage, sums, (Coord){image, top + y, left + x}, 32 * f + lane % 4 * 8);
    }
}
