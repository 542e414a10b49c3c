// The three steps of Winograd convolution in integers, for the variants F3, F4 and F4_STRIDED. Nothing is rounded.
//
// Transformed inputs fit in shorts. So do the transformed weights, multiplied by 576 (F4) or 36 to make them whole.
// The sums may wrap: modulo 2^32, the output transform still gives 576 or 36 times the direct sum. Multiplying by the
// inverse of 9 leaves 64 or 4 times it, and the host only chooses a variant if that cannot overflow.

#define INVERSE_OF_9 0x38E38E39u

#if VEC == 16 && X86
typedef short tvec __attribute__((ext_vector_type(32)));  // OpenCL C itself has none so long
#define to_tvec(at) __builtin_convertvector(*(global const char32 *)(at), tvec)
#elif VEC >= 8
typedef short16 tvec;
#define to_tvec(at) convert_short16(*(global const unaligned_char16 *)(at))
#else
typedef short8 tvec;
#define to_tvec(at) convert_short8(vload8(0, at))
#endif

INLINE void input_of_five(tvec *v, tvec a, tvec b, tvec c, tvec d, tvec e) {
    v[3] = d - b;
    v[0] = ((a - c) << 1) + v[3];
    v[1] = (d - c) - (b << 1);
    v[2] = ((b - c) << 1) + (d - c);
    v[4] = (e - c) - (v[3] << 1);
}

INLINE void input_line(const int variant, tvec *v) {
    if (variant == F3) {
        input_of_five(v, v[0], v[1], v[2], v[3], v[4]);
    } else if (variant == F4) {
        tvec even = v[4] - (v[2] << 2);
        tvec odd = v[3] - (v[1] << 2);
        tvec near = v[4] - v[2];
        tvec far = v[3] - v[1];
        v[0] = ((v[0] - v[2]) << 2) + near;
        v[5] = (v[5] - v[3]) - (far << 2);
        v[1] = even + odd;
        v[2] = even - odd;
        v[3] = near + (far << 1);
        v[4] = near - (far << 1);
    } else {
        tvec odd[4] = {v[1], v[3], v[5], v[7]};
        input_of_five(v, v[0], v[2], v[4], v[6], v[8]);
        UNROLLED(i, 4) v[5 + i] = odd[i];
    }
}

INLINE void output_line(const int variant, uvec *v) {
    uvec sum = v[1] + v[2];
    uvec difference = v[1] - v[2];
    if (variant == F3) {
        v[0] += sum + v[3];
        v[1] = difference + (v[3] << 1);
        v[2] = sum + (v[3] << 2) + v[4];
    } else if (variant == F4) {
        uvec outer_sum = v[3] + v[4];
        uvec outer_difference = v[3] - v[4];
        v[0] += sum + outer_sum;
        v[1] = difference + (outer_difference << 1);
        v[2] = sum + (outer_sum << 2);
        v[3] = difference + (outer_difference << 3) + (v[5] << 2);  // these weights are a quarter, to fit in shorts
    } else {
        v[0] += sum + v[3] + v[5];
        v[1] = difference + (v[3] << 1) + v[6];
        v[2] = sum + (v[3] << 2) + v[7];
        v[3] = difference + (v[3] << 3) + v[4] + v[8];
    }
}

// Runs `call` with `variant` as a constant.
#define WITH_VARIANT(value, call) \
    UNROLLED(variant, F4_STRIDED + 1) if (variant != F2 && variant != F6 && variant == (value)) call

INLINE void transform_input_tile(const int variant, const Memory *memory, global const WinogradArgs *w, int image,
                                 uint tile, int slot, global float *scratch) {
    const int side = positions_of(variant);
    global const int *places = ints_at(memory, w->input_places + slot * side * side);
    global const char *from[MAX_POSITIONS][MAX_POSITIONS];
    locate_inputs(variant, memory, w, image, tile, from);
    _Pragma("unroll 1") for (long c = 0; c < 2 * w->depth; c += sizeof(tvec) / 2, scratch += sizeof(tvec) / 4) {
        tvec halfway[MAX_POSITIONS][MAX_POSITIONS], v[MAX_POSITIONS];
        ROLLED(x, side) {
            ALONG(y, side) v[y] = to_tvec(from[y][x] + c);
            input_line(variant, v);
            ALONG(y, side) halfway[y][x] = v[y];
        }
        ROLLED(y, side) {
            ALONG(x, side) v[x] = halfway[y][x];
            input_line(variant, v);
            ALONG(x, side) *(global tvec *)(scratch + places[y * side + x]) = v[x];
        }
    }
}

// To [line][pixel][vector].
INLINE void transform_output_tile(const int variant, const Memory *memory, global const WinogradArgs *w, int slot,
                                  global const float *scratch, long vectors, global ivec *to) {
    const int side = positions_of(variant);
    const int outputs = outputs_of(variant);
    global const int *places = ints_at(memory, w->product_places + slot * side * side);
    _Pragma("unroll 1") for (long n = 0; n < vectors; n++, scratch += VEC) {
        uvec halfway[MAX_POSITIONS][MAX_POSITIONS], v[MAX_POSITIONS];
        ROLLED(x, side) {
            ALONG(y, side) v[y] = *(global const uvec *)(scratch + places[y * side + x]);
            output_line(variant, v);
            ALONG(y, outputs) halfway[y][x] = v[y];
        }
        ROLLED(y, outputs) {
            ALONG(x, side) v[x] = halfway[y][x];
            output_line(variant, v);
            ALONG(x, outputs)
                to[(y * outputs + x) * vectors + n] = as_ivec(v[x] * INVERSE_OF_9) >> (variant == F4 ? 6 : 2);
        }
    }
}

NOINLINE void read_tile(const Memory *memory, global const WinogradArgs *w, int image, int tile, int slot,
                        global float *scratch) {
    WITH_VARIANT(w->variant, transform_input_tile(variant, memory, w, image, tile, slot, scratch));
}

// Scratch memory opens with the tile's sums, and then its bytes.
NOINLINE void write_tile(const Memory *memory, global const WinogradArgs *w, int image, uint tile, int slot,
                         global const float *scratch, int first, int vectors) {
    OutputPatch whole, inside;
    locate_tile(w, image, tile, first, vectors, &whole, &inside);
    global ivec *sums = (global ivec *)memory->own;
    WITH_VARIANT(w->variant, transform_output_tile(variant, memory, w, slot, scratch, vectors, sums));
    global float *after_sums = memory->own + whole.height * whole.width * vectors * VEC;
    inside = placed(memory, &w->epilogue, inside, after_sums);
    sums += ((inside.top - whole.top) * whole.width + inside.left - whole.left) * vectors;
    requantize(memory, w->epilogue.own, &inside, sums, whole.width);
    run_epilogue(memory, &w->epilogue, &inside);
}

INLINE void gemm_plane(const Memory *memory, global const WinogradArgs *w, int index, int repeats,
                       global float *scratch, long weights, int first, int vectors) {
    Plane plane = ((global const Plane *)(memory->data + w->planes))[index];
    Gemm gemm = {
        .x = (global const char *)(scratch + plane.first_input),
        .to = (global ivec *)(scratch + plane.first_product) + first,
        .weights = (global const ivec *)(memory->data + w->weights) + weights * w->depth,
        .offsets = ints_at(memory, w->zeros),
        .x_pitch = 4 * w->input_pitch,
        .to_pitch = 4 * w->product_pitch,
        .rows = plane.rows * repeats,
        .segments = 1,
        .depth = w->depth,
        .vectors = vectors,
    };
    if (gemm.rows) gemm_shorts(&gemm);
}
