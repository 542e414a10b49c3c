// int8 convolution as an implicit GEMM, pixels x depth times depth x filters. The depth counts words of four channels.
//
// A work-group makes a tile of TILE_PIXELS x TILE_FILTERS, and a work-item 8 x ITEM_FILTERS of it, as blocks of 4 x 4.
// Both operands pass through local memory, DEPTH words a step, double-buffered as in gpu/conv.cl.
//
//   weights  [group][filter tile][depth][TILE_FILTERS]      grid  filter tile + pixel tile, group
//   taps     for each word of the depth: its offset in bytes from the window's start, and its line and column as shorts
//
// ALIGNED     1 if each four words are 16 aligned bytes of one pixel
// DEPTH_LOOP  UNROLLED, or ROLLED to compile quickly

#include "common/tensor.cl"
#include "gpu/int8/dot.cl"
#include "gpu/int8/epilogue.cl"

#define DEPTH 8
#define ITEMS_ACROSS (TILE_FILTERS / ITEM_FILTERS)
#define FOURS (ITEM_FILTERS / 4)
#define ITEMS_DOWN (TILE_PIXELS / 8)
#define ITEMS (ITEMS_ACROSS * ITEMS_DOWN)
#define PIXEL_PITCH (TILE_PIXELS + 4)  // the extra words spread the transposing stores over the banks
#define PIXEL_LOADS (2 * TILE_PIXELS / ITEMS)
#define WEIGHT_VECTORS (DEPTH * TILE_FILTERS / 4)
#define WEIGHT_LOADS ((WEIGHT_VECTORS + ITEMS - 1) / ITEMS)
#define LOADS_WEIGHT(i) (WEIGHT_VECTORS % ITEMS == 0 || (i) * ITEMS + item < WEIGHT_VECTORS)

typedef struct {
    global const char *start;
    int top, left;
} InputWindow;

INLINE bool covers(Tensor in, InputWindow w, int2 tap) { return contains(in, w.top + (tap.y >> 16), w.left + (short)tap.y); }

INLINE int word_at(Tensor in, InputWindow w, int2 tap) {
    return covers(in, w, tap) ? *(global const int *)(w.start + tap.x) : 0;
}

INLINE int4 four_words(Tensor in, InputWindow w, global const int2 *taps) {
    if (ALIGNED) return covers(in, w, taps[0]) ? *(global const int4 *)(w.start + taps[0].x) : 0;
    return (int4)(word_at(in, w, taps[0]), word_at(in, w, taps[1]), word_at(in, w, taps[2]), word_at(in, w, taps[3]));
}

INLINE int4 dot_with_four(int4 sum, int x, int4 w) {
    return (int4)(dot4(sum.x, x, w.x), dot4(sum.y, x, w.y), dot4(sum.z, x, w.z), dot4(sum.w, x, w.w));
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void conv(global char *arena, global const int4 *restrict weights, global const int2 *restrict taps,
          global const FourGains *restrict gains, global const char *restrict tables, Tensor in, Window window,
          Epilogue e, int channels, int filters, int steps, int images) {  // channels and filters are a group's
    local int4 pixel_words[2][DEPTH][PIXEL_PITCH / 4], weight_words[2][WEIGHT_VECTORS];
    uint item = get_local_id(0);
    uint group = get_group_id(1);
    uint filter_tiles = (filters + TILE_FILTERS - 1) / TILE_FILTERS;
    uint filter_tile = (uint)get_group_id(0) % filter_tiles;
    uint first_pixel = (uint)get_group_id(0) / filter_tiles * TILE_PIXELS;
    uint pixels = images * e.height * e.width;
    weights += (size_t)(group * filter_tiles + filter_tile) * steps * WEIGHT_VECTORS + item;

    // This work-item loads the same half of every step, for PIXEL_LOADS pixels.
    uint row = item % 2 * 4;
    InputWindow windows[PIXEL_LOADS];
    UNROLLED(i, PIXEL_LOADS) {
        Place p = place_of(e, min(first_pixel + (i * ITEMS + item) / 2, pixels - 1));
        windows[i].top = p.y * window.stride_y - window.top;
        windows[i].left = p.x * window.stride_x - window.left;
        windows[i].start = arena + byte_at(in, p.image, windows[i].top, windows[i].left) + group * channels;
    }
    int4 next_pixels[PIXEL_LOADS], next_weights[WEIGHT_LOADS];
#define FETCH(step) \
    UNROLLED(i, PIXEL_LOADS) next_pixels[i] = four_words(in, windows[i], taps + (step) * DEPTH + row); \
    UNROLLED(i, WEIGHT_LOADS) if (LOADS_WEIGHT(i)) next_weights[i] = weights[(step) * WEIGHT_VECTORS + i * ITEMS]

    uint across = item % ITEMS_ACROSS;
    uint down = item / ITEMS_ACROSS;
    int4 sums[2 * FOURS][4];
    UNROLLED(block, 2 * FOURS) UNROLLED(m, 4) sums[block][m] = 0;
    FETCH(0);
    ROLLED(step, steps) {
        int side = step & 1;
        UNROLLED(i, PIXEL_LOADS) {
            local int *to = (local int *)pixel_words[side][row] + (i * ITEMS + item) / 2;
            to[0] = next_pixels[i].x;
            to[PIXEL_PITCH] = next_pixels[i].y;
            to[2 * PIXEL_PITCH] = next_pixels[i].z;
            to[3 * PIXEL_PITCH] = next_pixels[i].w;
        }
        UNROLLED(i, WEIGHT_LOADS) if (LOADS_WEIGHT(i)) weight_words[side][i * ITEMS + item] = next_weights[i];
        if (ALIGNED || step + 1 < steps) {  // unaligned fetches are slow, and an image has only two steps
            FETCH(min(step + 1, steps - 1));
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        DEPTH_LOOP(k, DEPTH) UNROLLED(n, FOURS) UNROLLED(h, 2) {
            int4 w = weight_words[side][k * (TILE_FILTERS / 4) + n * ITEMS_ACROSS + across];
            int4 x = pixel_words[side][k][h * ITEMS_DOWN + down];
            int lanes[4] = {x.x, x.y, x.z, x.w};
            UNROLLED(m, 4) sums[h * FOURS + n][m] = dot_with_four(sums[h * FOURS + n][m], lanes[m], w);
        }
    }

    // Each block's sums move to the front in their turn, for the reason that gpu/gemm.cl gives.
    bool pools_sums = HAS_OUTPUT + HAS_UPSAMPLED + HAS_RESIDUAL + (TABLE_STEP >= 0) == 0;
    DEPTH_LOOP(block, 2 * FOURS) {
        uint first = first_pixel + 4 * (block / FOURS * ITEMS_DOWN + down);
        Place p = place_of(e, first);
        int filter = filter_tile * TILE_FILTERS + 4 * (block % FOURS * ITEMS_ACROSS + across);
        int4 four[4];
        UNROLLED(m, 4) four[m] = sums[0][m];
        UNROLLED(i, 2 * FOURS - 1) UNROLLED(m, 4) sums[i][m] = sums[i + 1][m];
        if (first >= pixels || filter >= filters) continue;
        filter += group * filters;
        FourGains own = gains[filter / 2];
        int4 largest = -127;
        if (pools_sums) {  // rescaling keeps their order
            largest = RESCALE(max(max(four[0], four[1]), max(four[2], four[3])) + own.bias, own);
        } else {
            int image = p.image;
            uint pixel = p.y * e.width + p.x;
            DEPTH_LOOP(m, 4) if (HAS_POOLED || image < images) {
                int4 value = finish(arena, e, gains, tables, RESCALE(four[0] + own.bias, own), image, pixel, filter);
                largest = max(largest, value);
                UNROLLED(i, 3) four[i] = four[i + 1];
                pixel += m == 1 && HAS_POOLED ? e.width - 1 : 1;
                if (!HAS_POOLED && pixel == e.height * e.width) {
                    pixel = 0;
                    image++;
                }
            }
        }
        if (HAS_POOLED) STORE_FOUR(arena, e.pooled, p.image, p.y / 2, p.x / 2, filter, largest);
    }
}
