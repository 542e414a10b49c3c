// The tasks that have no weights. An item is one line of the output.

typedef struct {
    Tensor source, output;
    Window window;  // of a pool
    int table;      // the scales of the channels, or for each gathered value its place in the source, or -1 for zero
} MoveArgs;

typedef vec unaligned_vec __attribute__((aligned(4)));

INLINE ivec quantized(global const float *from, vec scale) {
    vec steps = *(global const unaligned_vec *)from / scale;
    return as_ivec(vmin(127.0f, vmax(-127.0f, steps == steps ? steps : 0.0f)) + ROUNDER) - as_int(ROUNDER);
}

// The scales of an image of up to four channels are repeated to fill a vector, which then holds several pixels.
NOINLINE void quantize_line(const Memory *memory, global const MoveArgs *a, uint item) {
    Tensor in = a->source;
    Tensor out = a->output;
    global const float *from = memory->arena + pixel_at(in, item / in.height, item % in.height, 0);
    global char *to = bytes_at(memory, out, item / in.height, item % in.height, 0);
    global const float *scales = memory->data + a->table;
    long x = 0;
    if (in.pitch == 4 && out.pitch == 4)
        _Pragma("unroll 1") for (; x + VEC <= in.width; x += VEC) {
            ivec v[4];
            UNROLLED(i, 4) v[i] = quantized(from + 4 * x + i * VEC, load(scales));
            store_saturated(to + 4 * x, v, 4);
        }
    _Pragma("unroll 1") for (; x < in.width; x++) EACH_VECTOR(c, (out.span + VEC - 1) / VEC) {
        bvec values = to_bvec(quantized(from + x * in.pitch + c, load(scales + c)));
        if (out.span >= VEC) BYTES(to + x * out.pitch + c) = values;
        else *(global char4 *)(to + x * out.pitch) = values.s0123;
    }
}

NOINLINE void dequantize_line(const Memory *memory, global const MoveArgs *a, uint item) {
    Tensor in = a->source;
    Tensor out = a->output;
    global const char *from = bytes_at(memory, in, item / in.height, item % in.height, 0);
    global float *to = memory->arena + pixel_at(out, item / in.height, item % in.height, 0);
    global const float *scales = memory->data + a->table;
    ROLLED(x, in.width) EACH_VECTOR(c, out.span / VEC)
        store(to + x * out.pitch + c, to_vec(BYTES(from + x * in.pitch + c)) * load(scales + c));
}

// First down the window, and then across it.
NOINLINE void pool_line(const Memory *memory, global const MoveArgs *a, uint item) {
    Tensor in = a->source;
    Tensor out = a->output;
    Window w = a->window;
    int image = item / out.height;
    int top = item % out.height * w.stride_y - w.top;
    int lines = imin(top + w.height, in.height) - imax(top, 0);
    global const char *from = bytes_at(memory, in, image, imax(top, 0), 0);
    global char *to = bytes_at(memory, out, image, item % out.height, 0);
    global char *line = (global char *)memory->own;
    ROLLED(x, in.width) EACH_VECTOR(c, out.span / VEC) {
        bvec largest = -127;
        ROLLED(i, lines) largest = larger(BYTES(from + ((long)i * in.width + x) * in.pitch + c), largest);
        BYTES(line + x * out.span + c) = largest;
    }
    ROLLED(x, out.width) EACH_VECTOR(c, out.span / VEC) {
        int left = x * w.stride_x - w.left;
        bvec largest = -127;
        _Pragma("unroll 1") for (int j = imax(left, 0); j < imin(left + w.width, in.width); j++)
            largest = larger(BYTES(line + j * out.span + c), largest);
        BYTES(to + x * out.pitch + c) = largest;
    }
}

// Each pixel is repeated to the output's size. The tensors may be unaligned.
NOINLINE void copy_line(const Memory *memory, global const MoveArgs *a, uint item) {
    Tensor in = a->source;
    Tensor out = a->output;
    uint repeat = out.height / in.height;
    ROLLED(x, out.width) {
        global const char *from = bytes_at(memory, in, item / out.height, item % out.height / repeat, x / repeat);
        global char *to = bytes_at(memory, out, item / out.height, item % out.height, x);
        long c = 0;
        _Pragma("unroll 1") for (; c + VEC <= in.channels; c += VEC) BYTES(to + c) = BYTES(from + c);
        _Pragma("unroll 1") for (; c < in.channels; c++) to[c] = from[c];
    }
}

NOINLINE void gather_line(const Memory *memory, global const MoveArgs *a, uint item) {
    Tensor out = a->output;
    global const char *from = bytes_at(memory, a->source, item / out.height, 0, 0);
    global char *to = bytes_at(memory, out, item / out.height, item % out.height, 0);
    global const int *places = ints_at(memory, a->table + (long)(item % out.height) * out.width * out.channels);
    ROLLED(x, out.width) ROLLED(c, out.channels) {
        int place = *places++;
        to[x * out.pitch + c] = place < 0 ? 0 : from[place];
    }
}
