// Depthwise convolution, with the 1x1 convolutions before and after it if there are any. An item is a band of lines.
//
// The band is worked through line by line, so that the wide feature maps in the middle never leave the cache:
//
//   input --expand, or copy--> ring of lines --depthwise--> one line --project, or copy--> output
//
// A line of the ring is [vector of channels][column], with zeros for the padding, so the window needs no checks.
// Depthwise weights are [vector of channels][taps, then the bias].

typedef struct {
    int weights, bias;
    int depth;  // 0 if there is no such convolution
    int vectors;
    Activation activation;
} PointwiseArgs;

typedef struct {
    Epilogue epilogue;
    Tensor source;
    Window window;
    PointwiseArgs expand, project;
    Activation activation;
    int vectors, weights, bands;
    int columns;           // of a line of the ring
    int ring_at, line_at;  // in scratch memory, after the patch
} DepthwiseArgs;

#define RUN 5  // pixels that are summed together

INLINE void pointwise_line(const Memory *memory, PointwiseArgs p, Gemm gemm) {
    gemm.weights = memory->data + p.weights;
    gemm.bias = memory->data + p.bias;
    gemm.depth = p.depth;
    gemm.vectors = p.vectors;
    gemm.slope = p.activation.slope;
    run_gemm(&gemm);
}

INLINE void fill_line(const Memory *memory, global const DepthwiseArgs *d, int image, int y, global float *line) {
    Tensor in = d->source;
    int step = d->columns * VEC;
    global const float *from = memory->arena + pixel_at(in, image, y, 0);
    global float *to = line + d->window.left * VEC;
    if (!contains(in, y, 0)) {
        ROLLED(n, d->vectors) EACH_VECTOR(x, in.width) store(to + n * step + x, 0.0f);
    } else if (d->expand.depth) {
        Gemm gemm = {.x = from, .to = to, .to_step = step, .rows = in.width};
        gemm.x_pitch = in.pitch;
        gemm.to_pitch = VEC;
        pointwise_line(memory, d->expand, gemm);
        if (d->expand.activation.function)
            apply_activation(d->expand.activation.function, to, in.width, VEC, d->vectors, step);
    } else {
        ROLLED(n, d->vectors) ROLLED(x, in.width) store(to + n * step + x * VEC, load(from + x * in.pitch + n * VEC));
    }
}

// `size` and `stride` are constants for the usual square windows, or 0 for any other. `first` is a line of the ring.
INLINE void filter_line(const int size, const int stride, const Memory *memory, global const DepthwiseArgs *d,
                        uint first) {
    Window w = d->window;
    if (size) {
        w.width = size;
        w.height = size;
        w.stride_x = stride;
        w.dilation = 1;
    }
    int vectors = d->vectors;
    int columns = d->columns;
    int width = d->epilogue.width;
    int taps = w.height * w.width;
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
            UNROLLED(m, RUN) store(line + (x + m) * pitch, vmax(slope * sum[m], sum[m]));
        }
        weights += taps + 1;
        ring += columns;
        line += VEC;
    }
}

NOINLINE void filter_any_line(const Memory *memory, global const DepthwiseArgs *d, uint first) {
    Window w = d->window;
    int size = w.height == w.width && w.dilation == 1 ? w.height : 0;
    if (size == 3 && w.stride_x == 1) filter_line(3, 1, memory, d, first);
    else if (size == 3 && w.stride_x == 2) filter_line(3, 2, memory, d, first);
    else if (size == 5 && w.stride_x == 1) filter_line(5, 1, memory, d, first);
    else filter_line(0, 0, memory, d, first);
}

INLINE void write_line(const Memory *memory, global const DepthwiseArgs *d, int image, int y) {
    global const Epilogue *epilogue = &d->epilogue;
    OutputPatch line = {.image = image, .top = y, .height = 1, .width = epilogue->width, .vectors = d->vectors};
    line = patch_in_scratch(memory->own + d->line_at, line);
    if (d->activation.function)
        apply_activation(d->activation.function, line.values, line.width, line.pitch, line.vectors, VEC);
    OutputPatch patch = line;
    if (d->project.depth) {
        patch.vectors = d->project.vectors;
        patch = epilogue->output.span ? patch_in(memory, epilogue->output, patch)
                                      : patch_in_scratch(memory->own, patch);
        Gemm gemm = {.x = line.values, .to = patch.values, .to_step = VEC, .rows = line.width};
        gemm.x_pitch = line.pitch;
        gemm.to_pitch = patch.pitch;
        pointwise_line(memory, d->project, gemm);
    }
    run_epilogue(memory, epilogue, &patch);
}

NOINLINE void convolve_depthwise(const Memory *memory, global const DepthwiseArgs *d, uint item) {
    Window w = d->window;
    int image = item / d->bands;
    int band = item % d->bands;
    int lines = (w.height - 1) * w.dilation + 1;
    global float *ring = memory->own + d->ring_at;
    ROLLED(i, lines * d->vectors) {
        global vec *run = (global vec *)ring + i * d->columns;
        ROLLED(x, d->columns - d->source.width) run[x < w.left ? x : x + d->source.width] = 0.0f;
    }
    int filled = 0;  // lines, counted from the top of the padding
    int end = part_start(d->epilogue.height, band + 1, d->bands);
    for (int y = part_start(d->epilogue.height, band, d->bands); y < end; y++) {
        int first = y * w.stride_y;
        for (filled = imax(filled, first); filled < first + lines; filled++)
            fill_line(memory, d, image, filled - w.top, ring + (long)(filled % lines * d->vectors) * d->columns * VEC);
        filter_any_line(memory, d, first);
        write_line(memory, d, image, y);
    }
}
