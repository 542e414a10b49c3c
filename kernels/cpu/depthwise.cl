// Depthwise convolution, with the 1x1 convolutions before and after it if there are any. An item is a band of lines.
//
// The band is worked through line by line, so that the wide tensors in the middle never leave the cache:
//
//   input --expand, or copy--> ring of lines --depthwise--> one line --project, or copy--> result
//
// A line of the ring is [vector of channels][column], with zeros for the padding, so the window needs no checks.
// Depthwise weights are [vector of channels][taps, then the bias].

typedef struct {
    int weights, bias;
    int depth;  // 0 if there is no such convolution
    int vectors;
    Activation activation;
} Pointwise;

typedef struct {
    Result result;
    Tensor in;
    Window window;
    Pointwise expand, project;
    Activation activation;
    int vectors, weights, bands;
    int columns;           // of a line of the ring
    int ring_at, line_at;  // in scratch memory, after the patch
} Depthwise;

#define RUN 5  // pixels that are summed together

INLINE void multiply_line(const Memory *memory, Pointwise p, Product product) {
    product.weights = memory->data + p.weights, product.bias = memory->data + p.bias;
    product.depth = p.depth, product.vectors = p.vectors, product.slope = p.activation.slope;
    multiply(&product);
}

INLINE void fill_line(const Memory *memory, global const Depthwise *d, int image, int y, global float *line) {
    Tensor in = d->in;
    int step = d->columns * VEC;
    global const float *from = memory->arena + pixel_at(in, image, y, 0);
    global float *to = line + d->window.left * VEC;
    if (!contains(in, y, 0)) {
        ROLLED(n, d->vectors) EACH_VECTOR(x, in.width) store(to + n * step + x, 0.0f);
    } else if (d->expand.depth) {
        Product product = {.x = from, .to = to, .to_step = step, .rows = in.width};
        product.x_pitch = in.pitch, product.to_pitch = VEC;
        multiply_line(memory, d->expand, product);
        if (d->expand.activation.curve) apply_curve(d->expand.activation.curve, to, in.width, VEC, d->vectors, step);
    } else {
        ROLLED(n, d->vectors) ROLLED(x, in.width) store(to + n * step + x * VEC, load(from + x * in.pitch + n * VEC));
    }
}

// `size` and `stride` are constants for the usual square windows, or 0 for any other. `first` is a line of the ring.
INLINE void filter_line(const int size, const int stride, const Memory *memory, global const Depthwise *d, uint first) {
    Window w = d->window;
    if (size) w.height = w.width = size, w.stride_x = stride, w.dilation = 1;
    int vectors = d->vectors, columns = d->columns, width = d->result.width, taps = w.height * w.width;
    uint lines = (w.height - 1) * w.dilation + 1;
    long pitch = vectors * VEC;
    float slope = d->activation.slope;
    global const vec *weights = (global const vec *)(memory->data + d->weights);
    global const vec *ring = (global const vec *)(memory->own + d->ring_at);
    global float *line = memory->own + d->line_at;
    ROLLED(n, vectors) {
        for (long x = 0; x < width; x += RUN) {
            vec sum[RUN];
            UNROLLED(m, RUN) sum[m] = weights[taps];
#define TAP(i, j) \
    UNROLLED(m, RUN) sum[m] += weights[i * w.width + j] * \
        (ring + (long)((first + i * w.dilation) % lines * vectors) * columns)[(x + m) * w.stride_x + j * w.dilation]
            UNROLLED_UP_TO(5, i, size) UNROLLED_UP_TO(5, j, size) TAP(i, j);
            if (!size) ROLLED(i, w.height) ROLLED(j, w.width) TAP(i, j);
            UNROLLED(m, RUN) store(line + (x + m) * pitch, larger(slope * sum[m], sum[m]));
        }
        weights += taps + 1, ring += columns, line += VEC;
    }
}

OUTLINE void filter_any_line(const Memory *memory, global const Depthwise *d, uint first) {
    Window w = d->window;
    int size = w.height == w.width && w.dilation == 1 ? w.height : 0;
    if (size == 3 && w.stride_x == 1) filter_line(3, 1, memory, d, first);
    else if (size == 3 && w.stride_x == 2) filter_line(3, 2, memory, d, first);
    else if (size == 5 && w.stride_x == 1) filter_line(5, 1, memory, d, first);
    else filter_line(0, 0, memory, d, first);
}

INLINE void write_line(const Memory *memory, global const Depthwise *d, int image, int y) {
    global const Result *result = &d->result;
    Patch line = {.image = image, .top = y, .height = 1, .width = result->width, .vectors = d->vectors};
    line = patch_in_scratch(memory->own + d->line_at, line);
    if (d->activation.curve) apply_curve(d->activation.curve, line.values, line.width, line.pitch, line.vectors, VEC);
    Patch patch = line;
    if (d->project.depth) {
        patch.vectors = d->project.vectors;
        patch = result->output.span ? patch_in(memory, result->output, patch) : patch_in_scratch(memory->own, patch);
        Product product = {.x = line.values, .to = patch.values, .to_step = VEC, .rows = line.width};
        product.x_pitch = line.pitch, product.to_pitch = patch.pitch;
        multiply_line(memory, d->project, product);
    }
    finish(memory, result, &patch);
}

OUTLINE void convolve_depthwise(const Memory *memory, global const Depthwise *d, uint item) {
    Window w = d->window;
    int image = item / d->bands, band = item % d->bands, lines = (w.height - 1) * w.dilation + 1;
    global float *ring = memory->own + d->ring_at;
    ROLLED(i, lines * d->vectors) {
        global vec *run = (global vec *)ring + i * d->columns;
        ROLLED(x, d->columns - d->in.width) run[x < w.left ? x : x + d->in.width] = 0.0f;
    }
    int filled = 0, end = share(d->result.height, band + 1, d->bands);  // lines are counted from the padding's top
    for (int y = share(d->result.height, band, d->bands); y < end; y++) {
        int first = y * w.stride_y;
        for (filled = most(filled, first); filled < first + lines; filled++)
            fill_line(memory, d, image, filled - w.top, ring + (long)(filled % lines * d->vectors) * d->columns * VEC);
        filter_any_line(memory, d, first);
        write_line(memory, d, image, y);
    }
}
