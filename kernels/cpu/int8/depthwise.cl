// Depthwise convolution, and shortcuts that no convolution's epilogue takes. One vector of channels is done at a time.
//
// Its band is staged as in direct.cl, as [operand][phase][line][column]. A lane's word holds that channel's last TAPS
// pixels, so one dot product takes as many taps of a window's line. Weights are [vector of channels][segment].

typedef struct {
    Epilogue epilogue;
    Tensor source;
    Window window;
    Split split;
    BandLayout layout;
    int operands;    // feature maps that lie side by side in the source
    int phase_size;  // in vectors
    int segments, weights;
    int steps;  // in bytes, to each segment from the one before
    int sums_at, staged_at;  // in scratch memory, after the patch
} DepthwiseArgs;

#define TAPS (TILES ? 2 : PACK)  // AMX has its bytes only in tiles
#define DEPTHWISE_RUN 8          // rows, to which their number is rounded up
#define DEPTHWISE_VECTORS 4      // that are requantised together

INLINE void stage_column(global uvec **to, uvec *word, ivec values) {
    *word = *word >> 32 / TAPS | as_uvec(values) << (32 - 32 / TAPS);
    *(*to)++ = TAPS == 4 ? *word ^ BYTE_OFFSETS : *word;
}

INLINE void stage_vector(const Memory *memory, global const DepthwiseArgs *d, const OutputPatch *band, int channel,
                         int phase, global uvec *to) {
    Window w = d->window;
    Tensor in = d->source;
    uvec word = 0;
    ROLLED(x, w.left) stage_column(&to, &word, 0);
    ROLLED(i, band->height + d->layout.halo) {
        int y = (band->top + i) * w.stride_y + phase - w.top;
        global const char *from = bytes_at(memory, in, band->image, y, 0) + channel;
        global uvec *filled = to + (contains(in, y, 0) ? in.width : 0);
        global uvec *end = to + d->layout.row_width * w.stride_x;
        _Pragma("unroll 2") for (; to != filled; from += in.pitch) stage_column(&to, &word, to_ivec(BYTES(from)));
        _Pragma("unroll 1") while (to != end) stage_column(&to, &word, 0);
    }
}

// A `stride` that is a constant spares a pointer for each row.
INLINE void sum_windows(const long stride, global const ivec *x, global const int *steps, global const ivec *weights,
                        long segments, long rows, global ivec *to, long to_pitch) {
    _Pragma("unroll 1") for (; rows > 0; rows -= DEPTHWISE_RUN, x += DEPTHWISE_RUN * stride) {
        ivec sum[DEPTHWISE_RUN];
        UNROLLED(m, DEPTHWISE_RUN) sum[m] = 0;
        global const char *at = (global const char *)x;
        long i = 0;
        _Pragma("unroll 1") do {
            at += steps[i];
            UNROLLED(m, DEPTHWISE_RUN) sum[m] = dot_of(TAPS, sum[m], ((global const ivec *)at)[m * stride], weights[i]);
        } while (++i < segments);
        UNROLLED(m, DEPTHWISE_RUN) to[m * to_pitch] = sum[m];
        to += DEPTHWISE_RUN * to_pitch;
    }
}

// The sums of the band's `n`-th vector.
INLINE void sum_vector(const Memory *memory, global const DepthwiseArgs *d, const OutputPatch *band, int n) {
    global ivec *staged = (global ivec *)(memory->own + d->staged_at);
    ROLLED(operand, d->operands) ROLLED(phase, d->layout.phases) {
        int channel = operand * (d->source.channels / d->operands) + (band->first + n) * VEC;
        global ivec *to = staged + (operand * d->layout.phases + phase) * d->phase_size;
        stage_vector(memory, d, band, channel, phase, (global uvec *)to);
    }
    global const ivec *weights = (global const ivec *)ints_at(memory, d->weights) + (band->first + n) * d->segments;
    global const int *steps = ints_at(memory, d->steps);
    global ivec *sums = (global ivec *)(memory->own + d->sums_at) + n;
    int rows = (band->height - 1) * d->layout.row_width + band->width;
    if (d->window.stride_x == 1) sum_windows(1, staged, steps, weights, d->segments, rows, sums, band->vectors);
    else sum_windows(d->window.stride_x, staged, steps, weights, d->segments, rows, sums, band->vectors);
}

NOINLINE void convolve_depthwise(const Memory *memory, global const DepthwiseArgs *d, uint item) {
    global const Epilogue *epilogue = &d->epilogue;
    OutputPatch patch;
    locate_band(epilogue, &d->split, item, &patch);
    patch = placed(memory, epilogue, patch, memory->own);
    OutputPatch few = patch;
    for (int end = patch.first + patch.vectors; few.first < end; few.first += few.vectors) {
        few.vectors = imin(DEPTHWISE_VECTORS, end - few.first);
        ROLLED(n, few.vectors) sum_vector(memory, d, &few, n);
        requantize(memory, epilogue->own, &few, (global const ivec *)(memory->own + d->sums_at), d->layout.row_width);
        few.values += few.vectors * VEC;
    }
    run_epilogue(memory, epilogue, &patch);
}
