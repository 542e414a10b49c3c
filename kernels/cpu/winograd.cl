// The three steps of Winograd convolution in float32. winograd_schedules.cl puts them in order.

INLINE void transform_input_tile(const int variant, const Memory *memory, global const WinogradArgs *w, int image,
                                 uint tile, int slot, global float *scratch) {
    const int side = positions_of(variant);
    global const int *places = (global const int *)memory->data + w->input_places + slot * side * side;
    global const float *from[MAX_POSITIONS][MAX_POSITIONS];
    locate_inputs(variant, memory, w, image, tile, from);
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

NOINLINE void read_tile(const Memory *memory, global const WinogradArgs *w, int image, int tile, int slot,
                        global float *scratch) {
    WITH_VARIANT(w->variant, transform_input_tile(variant, memory, w, image, tile, slot, scratch));
}

NOINLINE void write_tile(const Memory *memory, global const WinogradArgs *w, int image, uint tile, int slot,
                         global const float *scratch, int first, int vectors) {
    global const Epilogue *epilogue = &w->epilogue;
    OutputPatch whole, inside;
    locate_tile(w, image, tile, first, vectors, &whole, &inside);
    bool in_place = epilogue->output.span && inside.height == whole.height && inside.width == whole.width;
    whole = in_place ? patch_in(memory, epilogue->output, whole) : patch_in_scratch(memory->own, whole);
    WITH_VARIANT(w->variant, transform_output_tile(variant, memory, w, slot, scratch, whole));
    inside.values = patch_at(whole, inside.top - whole.top, inside.left - whole.left);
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
        .widened = w->half_weights ? room_to_widen(memory) : 0,
    };
    if (gemm.rows) run_gemm(&gemm);
}
