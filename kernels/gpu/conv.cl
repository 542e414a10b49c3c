// Convolution as an implicit GEMM, pixels x depth times depth x filters, where depth runs over taps and then channels.
//
// A work-group makes a tile of TILE_PIXELS x TILE_FILTERS, and a work-item ITEM_PIXELS x ITEM_FILTERS of it, in
// registers. Both operands pass through local memory, DEPTH rows a step. It is double-buffered: while one step is
// multiplied, the next is on its way from global memory, so a step has a single barrier.
//
//   weights  [group][filter tile][depth][TILE_FILTERS]      local pixels   [DEPTH][TILE_PIXELS + 4]
//   grid     filter tile + pixel tile, group + split        local filters  [DEPTH][TILE_FILTERS]
//
// HALF_MATH   1 to multiply in half precision, and add one step's products that way. The sums stay float
// DEPTH_LOOP  UNROLLED, or ROLLED to compile quickly
// SPLIT       1 if several work-groups share a tile's depth (split-K). Each then leaves its sums in
//             `splitk_partials`, as [split][pixel][filter], and splitk_reduce.cl adds them up

#include "common/tensor.cl"
#include "common/activations.cl"
#include "gpu/epilogue.cl"

#define ITEMS_ACROSS (TILE_FILTERS / ITEM_FILTERS)
#define ITEMS_DOWN (TILE_PIXELS / ITEM_PIXELS)
#define ITEMS (ITEMS_ACROSS * ITEMS_DOWN)
#define PIXEL_PITCH (TILE_PIXELS / 4 + 1)  // in vectors; the extra one spreads the transposing stores over the banks
#define PIXELS_AT_ONCE (ITEMS / (DEPTH / 4))
#define PIXEL_LOADS (TILE_PIXELS / PIXELS_AT_ONCE)
#define WEIGHT_VECTORS (DEPTH * TILE_FILTERS / 4)
#define WEIGHT_LOADS ((WEIGHT_VECTORS + ITEMS - 1) / ITEMS)
#define LOADS_WEIGHT(i) (WEIGHT_VECTORS % ITEMS == 0 || (i) * ITEMS + item < WEIGHT_VECTORS)

#if HALF_MATH
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half scalar;
typedef half4 operand;
#define as_operand as_half4
#else
typedef float scalar;
typedef float4 operand;
#define as_operand widen
#endif

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void conv(global const stored *restrict source, global stored *arena, global const stored *restrict weights,
          global const vec *restrict bias, global vec *splitk_partials, Tensor in, Window window, Epilogue epilogue,
          int channels, int steps, int splits) {
    local operand pixels[2][DEPTH][PIXEL_PITCH], filters[2][WEIGHT_VECTORS];
    uint item = get_local_id(0);
    uint filter_tiles = (epilogue.filters + TILE_FILTERS - 1) / TILE_FILTERS;
    uint filter_tile = (uint)get_group_id(0) % filter_tiles;
    uint first_pixel = (uint)get_group_id(0) / filter_tiles * TILE_PIXELS;
    uint group = SPLIT ? 0 : get_group_id(1);
    uint split = SPLIT ? get_group_id(1) : 0;
    int step = SPLIT ? split * steps / splits : 0;
    int last_step = SPLIT ? (split + 1) * steps / splits : steps;
    weights += ((size_t)(group * filter_tiles + filter_tile) * steps + step) * (DEPTH * TILE_FILTERS) + 4 * item;

    // This work-item loads the same four rows of every step, for PIXEL_LOADS pixels.
    uint row = item % (DEPTH / 4) * 4;
    uint tap = (step * DEPTH + row) / channels;
    uint starts[PIXEL_LOADS];
    int channel = step * DEPTH + row - tap * channels;
    int tap_y = tap / window.width;
    int tap_x = tap - tap_y * window.width;
    int tops[PIXEL_LOADS], lefts[PIXEL_LOADS];
    UNROLLED(i, PIXEL_LOADS) {
        Coord at = coord_of(epilogue, min(first_pixel + i * PIXELS_AT_ONCE + item / (DEPTH / 4), epilogue.pixels - 1u));
        tops[i] = at.y * window.stride_y - window.top;
        lefts[i] = at.x * window.stride_x - window.left;
        starts[i] = (uint)at.image * in.image_stride + in.offset + ((uint)tops[i] * in.width + lefts[i]) * in.pitch
                  + group * channels;
    }

    vec sums[ITEM_FILTERS / 4][ITEM_PIXELS];
    stored_vec next_pixels[PIXEL_LOADS], next_weights[WEIGHT_LOADS];  // converting them at once would wait for them
    UNROLLED(n, ITEM_FILTERS / 4) UNROLLED(m, ITEM_PIXELS) sums[n][m] = 0.0f;
    uint across = item % ITEMS_ACROSS;
    uint down = item / ITEMS_ACROSS;

#define FETCH() { \
        int dy = tap_y * window.dilation; \
        int dx = tap_x * window.dilation; \
        uint tap_offset = ((uint)dy * in.width + dx) * in.pitch + channel; \
        UNROLLED(i, PIXEL_LOADS) { \
            bool inside = tap_y < window.height && contains(in, tops[i] + dy, lefts[i] + dx); \
            next_pixels[i] = inside ? *(global const stored_vec *)(source + (starts[i] + tap_offset)) : (stored_vec)0; \
        } \
        UNROLLED(i, WEIGHT_LOADS) if (LOADS_WEIGHT(i)) \
            next_weights[i] = ((global const stored_vec *)weights)[ITEMS * i]; \
        weights += DEPTH * TILE_FILTERS; \
        _Pragma("unroll 1") for (channel += DEPTH; channel >= channels; channel -= channels) \
            if (++tap_x == window.width) { \
                tap_x = 0; \
                tap_y++; \
            } \
    }

    FETCH();
    for (uint buffer = 0; step < last_step; buffer ^= 1) {
        UNROLLED(i, PIXEL_LOADS) {
            local scalar *to = (local scalar *)pixels[buffer][row] + i * PIXELS_AT_ONCE + item / (DEPTH / 4);
            operand x = as_operand(next_pixels[i]);
            to[0] = x.x;
            to[4 * PIXEL_PITCH] = x.y;
            to[8 * PIXEL_PITCH] = x.z;
            to[12 * PIXEL_PITCH] = x.w;
        }
        UNROLLED(i, WEIGHT_LOADS) if (LOADS_WEIGHT(i)) filters[buffer][i * ITEMS + item] = as_operand(next_weights[i]);
        if (++step < last_step) FETCH();  // before the barrier, so that the compiler cannot move it past the products
        barrier(CLK_LOCAL_MEM_FENCE);
#if HALF_MATH
        operand products[ITEM_FILTERS / 4][ITEM_PIXELS];
        UNROLLED(n, ITEM_FILTERS / 4) UNROLLED(m, ITEM_PIXELS) products[n][m] = 0;
#else
#define products sums
#endif
        DEPTH_LOOP(k, DEPTH) {
            operand w[ITEM_FILTERS / 4];
            UNROLLED(n, ITEM_FILTERS / 4) w[n] = filters[buffer][k * (TILE_FILTERS / 4) + n * ITEMS_ACROSS + across];
            UNROLLED(m, ITEM_PIXELS / 4) {
                operand x = pixels[buffer][k][m * ITEMS_DOWN + down];
                UNROLLED(n, ITEM_FILTERS / 4) {
                    products[n][4 * m] += x.x * w[n];
                    products[n][4 * m + 1] += x.y * w[n];
                    products[n][4 * m + 2] += x.z * w[n];
                    products[n][4 * m + 3] += x.w * w[n];
                }
            }
        }
#if HALF_MATH
        UNROLLED(n, ITEM_FILTERS / 4) UNROLLED(m, ITEM_PIXELS) sums[n][m] += convert_float4(products[n][m]);
#endif
    }

    UNROLLED(m, ITEM_PIXELS / 4) UNROLLED(n, ITEM_FILTERS / 4) {
        uint pixel = first_pixel + 4 * (m * ITEMS_DOWN + down);
        uint filter = filter_tile * TILE_FILTERS + 4 * (n * ITEMS_ACROSS + across);
        if (pixel < epilogue.pixels && filter < epilogue.filters) {
#if SPLIT
            UNROLLED(i, 4) if (pixel + i < epilogue.pixels)
                splitk_partials[((split * epilogue.pixels + pixel + i) * epilogue.filters + filter) / 4] =
                    sums[n][4 * m + i];
#else
            filter += group * epilogue.filters;
            vec offset = bias[filter / 4];
            vec four[4];
            UNROLLED(i, 4) four[i] = sums[n][4 * m + i] + offset;
            run_epilogue4(arena, epilogue, pixel, filter, four);
#endif
        }
    }
}
