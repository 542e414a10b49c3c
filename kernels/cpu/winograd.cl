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

INLINE void transform_input_tile(const int variant, const Memory *memory, global const WinogradArgs *w, int image,
                                 uint tile, int slot, global float *scratch) {
    const int side = positions_of(variant);
    const int step = outputs_of(variant) * w->stride;
    global const int *places = (global const int *)memory->data + w->input_places + slot * side * side;
    Tensor in = w->source;
    int top = w->in_top + tile / w->across * step;
    int left = w->in_left + tile % w->across * step;
    global const float *from[MAX_POSITIONS][MAX_POSITIONS];
    global const float *zeros = memory->data + w->zeros;
    ROLLED(y, side) {
        global const float *line = memory->arena + pixel_at(in, image, top + y, 0);
        if (contains(in, top + y, left) && left + side <= in.width) {
            ALONG(x, side) from[y][x] = line + (long)(left + x) * in.pitch;
        } else {
            ROLLED(x, side) from[y][x] = contains(in, top + y, left + x) ? line + (left + x) * in.pitch : zeros;
        }
    }
    int vectors = (w->depth + VEC - 1) / VEC;
    EACH_VECTOR(c, vectors) {
        vec halfway[MAX_POSITIONS][MAX_POSITIONS], v[MAX_POSITIONS];
        ROLLED(x, side) {
            ALONG(y, side) v[y] = load(from[y][x] + c);
            input_line(variant, v);
            ALONG(y, side) halfway[y][x] = v[y];
        }
        ROLLED(y, side) {
            ALONG(x, side) v[x] = halfway[y][x];
            input_line(variant, v);
            ALONG(x, side) store(scratch + c + places[y * side + x], v[x]);
        }
    }
}

INLINE void transform_output_tile(const int variant, const Memory *memory, global const WinogradArgs *w, int slot,
                                  global const float *scratch, OutputPatch to) {
    const int side = positions_of(variant);
    const int outputs = outputs_of(variant);
    global const int *places = (global const int *)memory->data + w->product_places + slot * side * side;
    global const float *biases = memory->data + w->bias + to.first * VEC;
    float slope = w->epilogue.activation.slope;
    EACH_VECTOR(c, to.vectors) {
        vec halfway[MAX_POSITIONS][MAX_POSITIONS];
        vec v[MAX_POSITIONS];
        vec bias = load(biases + c);
        ROLLED(x, side) {
            ALONG(y, side) v[y] = load(scratch + c + places[y * side + x]);
            output_line(variant, v);
            ALONG(y, outputs) halfway[y][x] = v[y];
        }
        ROLLED(y, outputs) {
            ALONG(x, side) v[x] = halfway[y][x];
            output_line(variant, v);
            ALONG(x, outputs) store(patch_at(to, y, x) + c, vmax(slope * (v[x] + bias), v[x] + bias));
        }
    }
}

// `slot` is the tile's number in the tables.
NOINLINE void read_tile(const Memory *memory, global const WinogradArgs *w, int image, int tile, int slot,
                        global float *scratch) {
    WITH_VARIANT(w->variant, transform_input_tile(variant, memory, w, image, tile, slot, scratch));
}

NOINLINE void write_tile(const Memory *memory, global const WinogradArgs *w, int image, uint tile, int slot,
                         global const float *scratch, int first, int vectors) {
    global const Epilogue *epilogue = &w->epilogue;
    int side = outputs_of(w->variant);
    int top = w->top + tile / w->across * side;
    int left = w->left + tile % w->across * side;
    OutputPatch whole = {image, top, left, side, side, first, vectors};
    OutputPatch inside = whole;
    inside.top = imax(top, 0);
    inside.height = imin(top + side, epilogue->height) - inside.top;
    inside.left = imax(left, 0);
    inside.width = imin(left + side, epilogue->width) - inside.left;
    bool in_place = epilogue->output.span && inside.height == side && inside.width == side;
    whole = in_place ? patch_in(memory, epilogue->output, whole) : patch_in_scratch(memory->own, whole);
    WITH_VARIANT(w->variant, transform_output_tile(variant, memory, w, slot, scratch, whole));
    inside.values = patch_at(whole, inside.top - top, inside.left - left);
    inside.pitch = whole.pitch;
    inside.line_pitch = whole.line_pitch;
    run_epilogue(memory, epilogue, &inside);
}

INLINE void gemm_plane(const Memory *memory, global const WinogradArgs *w, int index, int repeats,
                       global float *scratch, long weights, int first, int vectors) {
    Plane plane = ((global const Plane *)(memory->data + w->planes))[index];
    Gemm gemm = {
        .x = scratch + plane.first_input,
        .to = scratch + plane.first_product + first * VEC,
        .weights = memory->data + w->weights + (weights * VEC * w->depth >> w->half_weights),
        .x_pitch = w->input_pitch,
        .to_pitch = w->product_pitch,
        .to_step = VEC,
        .rows = plane.rows * repeats,
        .depth = w->depth,
        .vectors = vectors,
        .slope = 1.0f,
        .widened = w->half_weights ? memory->widened : 0,
    };
    if (gemm.rows) run_gemm(&gemm);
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
