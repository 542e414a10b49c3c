// What the implicit GEMMs share: their arguments, loading a tile's operands with im2col, and finishing its sums.
// Depth runs over taps and then channels. A work-group makes a tile of TILE_PIXELS x TILE_FILTERS, DEPTH rows a step,
// and a work-item ITEM_PIXELS x ITEM_FILTERS of it.
//
//   weights  [group][filter tile][step][DEPTH * TILE_FILTERS]      grid  filter tile + pixel tile, group + split
//
// SPLIT  1 if several work-groups share a tile's depth (split-K). Each then leaves its sums in `splitk_partials`, as
//        [split][pixel][filter], and splitk_reduce.cl adds them up

#include "common/tensor.cl"
#include "common/activations.cl"
#include "gpu/epilogue.cl"

#define ITEMS (TILE_PIXELS / ITEM_PIXELS * (TILE_FILTERS / ITEM_FILTERS))
#define PIXELS_AT_ONCE (ITEMS / (DEPTH / 4))
#define PIXEL_LOADS (TILE_PIXELS / PIXELS_AT_ONCE)
#define WEIGHT_VECTORS (DEPTH * TILE_FILTERS / 4)
#define WEIGHT_LOADS ((WEIGHT_VECTORS + ITEMS - 1) / ITEMS)
#define LOADS_WEIGHT(i) (WEIGHT_VECTORS % ITEMS == 0 || (i) * ITEMS + item < WEIGHT_VECTORS)
#define LOADED_PIXEL(i) ((i) * PIXELS_AT_ONCE + item / (DEPTH / 4))  // within the tile
#define QUADS (ITEM_PIXELS / 4 * (ITEM_FILTERS / 4))                 // of 4 pixels x 4 filters

#define GEMM_KERNEL \
    kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) \
    void conv(global const stored *restrict source, global stored *arena, global const stored *restrict weights, \
              global const vec *restrict bias, global vec *splitk_partials, Tensor in, Window window, \
              Epilogue epilogue, int channels, int steps, int splits)

// Declares where the tile lies. A work-item loads the same four rows of every step, from `row`, for PIXEL_LOADS pixels.
#define LOCATE_TILE() \
    uint item = get_local_id(0); \
    uint filter_tiles = (epilogue.filters + TILE_FILTERS - 1) / TILE_FILTERS; \
    uint filter_tile = (uint)get_group_id(0) % filter_tiles; \
    uint first_pixel = (uint)get_group_id(0) / filter_tiles * TILE_PIXELS; \
    uint group = SPLIT ? 0 : get_group_id(1); \
    uint split = SPLIT ? get_group_id(1) : 0; \
    int step = SPLIT ? split * steps / splits : 0; \
    int last_step = SPLIT ? (split + 1) * steps / splits : steps; \
    weights += ((size_t)(group * filter_tiles + filter_tile) * steps + step) * (DEPTH * TILE_FILTERS) + 4 * item; \
    uint row = item % (DEPTH / 4) * 4; \
    uint tap = (step * DEPTH + row) / channels; \
    uint starts[PIXEL_LOADS]; \
    int channel = step * DEPTH + row - tap * channels; \
    int tap_y = tap / window.width; \
    int tap_x = tap - tap_y * window.width; \
    int tops[PIXEL_LOADS], lefts[PIXEL_LOADS]; \
    UNROLLED(i, PIXEL_LOADS) { \
        Coord at = COORD_OF(epilogue, min(first_pixel + LOADED_PIXEL(i), epilogue.pixels - 1u)); \
        tops[i] = at.y * window.stride_y - window.top; \
        lefts[i] = at.x * window.stride_x - window.left; \
        starts[i] = (uint)at.z * in.image_stride + in.offset + ((uint)tops[i] * in.width + lefts[i]) * in.pitch \
                  + group * channels; \
    } \
    stored_vec next_pixels[PIXEL_LOADS], next_weights[WEIGHT_LOADS]

// Loads the next step into `next_pixels` and `next_weights`. Converting them at once would wait for them.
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

#if SPLIT
#define FINISH_QUAD(four) \
    UNROLLED(i, 4) if (pixel + i < epilogue.pixels) \
        splitk_partials[((split * epilogue.pixels + pixel + i) * epilogue.filters + filter) / 4] = four[i]
#else
#define FINISH_QUAD(four) \
    filter += group * epilogue.filters; \
    vec offset = bias[filter / 4]; \
    UNROLLED(i, 4) four[i] += offset; \
    RUN_EPILOGUE4(arena, epilogue, pixel, filter, four)
#endif

// `quads` is an array of 4 * QUADS sums. The other two say where in the tile number `quad` of them begins.
// Each quad moves to the front in its turn. Unrolled, that costs nothing. Where a compiler leaves so long a loop
// rolled, as Intel's does, an index that varied would put all sums in private memory.
#define FINISH_TILE(quads, quad_pixel, quad_filter) \
    UNROLLED(quad, QUADS) { \
        uint pixel = first_pixel + (quad_pixel); \
        uint filter = filter_tile * TILE_FILTERS + (quad_filter); \
        if (pixel < epilogue.pixels && filter < epilogue.filters) { \
            FINISH_QUAD(quads); \
        } \
        UNROLLED(i, 4 * QUADS - 4) quads[i] = quads[i + 4]; \
    }
