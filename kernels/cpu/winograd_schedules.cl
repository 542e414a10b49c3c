// Winograd convolution: transform tiles of the input, multiply each position by its own weights, transform back.
//
// Each position of each tile is a row, of channels before the GEMM and of filters after it. Rows that share their
// weights lie together as a plane, which is one GEMM. Two tables, [tile][position], give each row's place.
// There are two schedules:
//
// - With many tiles, an item takes a block of them through all three steps in its own scratch memory.
//   Weights are [part of the filters][plane].
// - With few tiles the weights are the larger operand, and must be read only once. Each step is then a task over the
//   whole batch, in shared scratch memory. Weights are [plane][part of the filters].

enum { F2, F3, F4, F6, F4_STRIDED };

#define MAX_POSITIONS 9

INLINE int outputs_of(int variant) { return variant == F2 ? 2 : variant == F3 ? 3 : variant == F6 ? 6 : 4; }
INLINE int positions_of(int variant) { return variant == F4_STRIDED ? 9 : outputs_of(variant) + 2; }

typedef struct {
    int first_input, first_product;
    int rows;  // for each tile of a block, or for each image of the batch
} Plane;

typedef struct {
    Epilogue epilogue;
    Tensor source;
    int variant, stride;
    int top, left;        // of the first tile in the result: 0 or -1
    int in_top, in_left;  // of the first tile in the input
    int across, tiles, blocks;
    int depth, vectors, part_vectors;
    int input_pitch, product_pitch;
    int plane_count, planes, input_places, product_places;
    int weights, half_weights, bias, zeros;
} WinogradArgs;

#define ALONG(i, n) UNROLLED_UP_TO(MAX_POSITIONS, i, n)

// The three steps, which each number format defines. `slot` is the tile's number in the tables.
NOINLINE void read_tile(const Memory *memory, global const WinogradArgs *w, int image, int tile, int slot,
                        global float *scratch);
INLINE void gemm_plane(const Memory *memory, global const WinogradArgs *w, int index, int repeats,
                       global float *scratch, long weights, int first, int vectors);
NOINLINE void write_tile(const Memory *memory, global const WinogradArgs *w, int image, uint tile, int slot,
                         global const float *scratch, int first, int vectors);

// The pixels under a tile. Those outside the input are zeros.
INLINE void locate_inputs(const int variant, const Memory *memory, global const WinogradArgs *w, int image, uint tile,
                          global const element *from[MAX_POSITIONS][MAX_POSITIONS]) {
    const int side = positions_of(variant);
    Tensor in = w->source;
    int step = outputs_of(variant) * w->stride;
    int top = w->in_top + tile / w->across * step;
    int left = w->in_left + tile % w->across * step;
    global const element *zeros = (global const element *)(memory->data + w->zeros);
    ROLLED(y, side) {
        global const element *line = element_at(memory, in, image, top + y, 0);
        if (contains(in, top + y, left) && left + side <= in.width) {
            ALONG(x, side) from[y][x] = line + (long)(left + x) * in.pitch;
        } else {
            ROLLED(x, side) from[y][x] = contains(in, top + y, left + x) ? line + (left + x) * in.pitch : zeros;
        }
    }
}

// A tile, and the part of it that does not overhang the result. Oclgrind cannot run a function that returns them.
INLINE void locate_tile(global const WinogradArgs *w, int image, uint tile, int first, int vectors, OutputPatch *whole,
                        OutputPatch *inside) {
    int side = outputs_of(w->variant);
    int top = w->top + tile / w->across * side;
    int left = w->left + tile % w->across * side;
    *whole = (OutputPatch){image, top, left, side, side, first, vectors};
    *inside = *whole;
    inside->top = imax(top, 0);
    inside->height = imin(top + side, w->epilogue.height) - inside->top;
    inside->left = imax(left, 0);
    inside->width = imin(left + side, w->epilogue.width) - inside->left;
}

NOINLINE void convolve_block(const Memory *memory, global const WinogradArgs *w, uint item) {
    int image = item / w->blocks;
    int block = item % w->blocks;
    int start = part_start(w->tiles, block, w->blocks);
    int count = part_start(w->tiles, block + 1, w->blocks) - start;
    ROLLED(i, count) read_tile(memory, w, image, start + i, i, memory->own);
    for (int first = 0; first < w->vectors; first += w->part_vectors) {
        int vectors = imin(w->part_vectors, w->vectors - first);
        ROLLED(plane, w->plane_count)
            gemm_plane(memory, w, plane, count, memory->own, first * w->plane_count + plane * vectors, 0, vectors);
        ROLLED(i, count) write_tile(memory, w, image, start + i, i, memory->own, first, vectors);
    }
}

INLINE void read_shared_tile(const Memory *memory, global const WinogradArgs *w, uint item) {
    read_tile(memory, w, item / w->tiles, item % w->tiles, item, memory->shared);
}

INLINE void gemm_shared(const Memory *memory, global const WinogradArgs *w, uint item) {
    uint parts = (w->vectors + w->part_vectors - 1) / w->part_vectors;
    uint plane = item / parts;
    int first = item % parts * w->part_vectors;
    int vectors = imin(w->part_vectors, w->vectors - first);
    gemm_plane(memory, w, plane, memory->images, memory->shared, plane * w->vectors + first, first, vectors);
}

INLINE void write_shared_tile(const Memory *memory, global const WinogradArgs *w, uint item) {
    write_tile(memory, w, item / w->tiles, item % w->tiles, item, memory->shared, 0, w->vectors);
}

INLINE void run_winograd_item(const Memory *memory, int kind, global const WinogradArgs *w, uint item) {
    if (kind == WINOGRAD_BLOCKS) convolve_block(memory, w, item);
    else if (kind == WINOGRAD_INPUT) read_shared_tile(memory, w, item);
    else if (kind == WINOGRAD_GEMM) gemm_shared(memory, w, item);
    else write_shared_tile(memory, w, item);
}
