// Direct and depthwise convolution. An item is a band of the output's lines by a part of one group's filters.
//
// The input under the band is first staged: copied to scratch memory with its padding, as the dot product's operands.
// With a stride, the lines are dealt into that many phases. Each tap then lies at one offset from every window's start,
// and the windows follow each other at one pitch, even from a line's end to the next line. So the band is one flat run
// of the GEMM's rows. Of each line's `row_width` rows, those past the output's width are computed and dropped.

typedef struct {
    Epilogue epilogue;
    Tensor source;
    Window window;
    int depthwise;
    int groups, group_vectors, part_vectors, bands;
    int channels;                  // that are staged of each pixel
    int pixel_size, line_size;     // in bytes, when staged. A line's padding on the right runs into the next line
    int phases, phase_size, halo;  // a phase has `halo` more lines than the band
    int row_width, run;            // so many rows are summed at a time, for FILTER_RUN filters
    int segments, depth, offsets, weights;
    int sums_at, staged_at;  // in scratch memory, after the patch
} DirectArgs;

#define FILTER_RUN 64
#define STAGED_ZERO (OFFSET ? 0x80808080u : 0u)

typedef short16 unaligned_short16 __attribute__((aligned(1)));

// This and stage_pixels() write up to a LINE past their end, so staging goes from lower addresses to higher ones.
INLINE void stage_zeros(global char *to, long size) {
    _Pragma("unroll 1") for (long i = 0; i < size; i += LINE) *(global unaligned_line *)(to + i) = (int)STAGED_ZERO;
}

INLINE void stage_pixels(global char *to, long pixel_size, global const char *from, long pitch, long pixels,
                         long channels) {
    if (pixel_size == pitch * (4 / PACK) && channels == pitch) {
        channels *= pixels;
        pixels = 1;
    }
    _Pragma("unroll 1") for (; pixels; pixels--, to += pixel_size, from += pitch) {
        long c = 0;
        _Pragma("unroll 1") do {
            if (PACK == 2) {
                *(global unaligned_short16 *)(to + 2 * c) = convert_short16(*(global unaligned_char16 *)(from + c));
                c += 16;
            } else if (channels > 32) {
                *(global unaligned_line *)(to + c) = *(global const unaligned_line *)(from + c) ^ (int)STAGED_ZERO;
                c += LINE;
            } else {
                *(global unaligned_char16 *)(to + c) = *(global unaligned_char16 *)(from + c) ^ (char)OFFSET;
                c += 16;
            }
        } while (c < channels);
    }
}

NOINLINE void stage_band(const Memory *memory, global const DirectArgs *d, const OutputPatch *band, int group) {
    Window w = d->window;
    Tensor in = d->source;
    long left = (long)w.left * d->pixel_size;
    long pixels = (long)in.width * d->pixel_size;
    ROLLED(phase, d->phases) {
        global char *to = (global char *)(memory->own + d->staged_at) + (long)phase * d->phase_size;
        stage_zeros(to, left);
        to += left;
        ROLLED(i, band->height + d->halo) {
            int y = (band->top + i) * w.stride_y + phase - w.top;
            long filled = contains(in, y, 0) ? pixels : 0;
            global const char *from = bytes_at(memory, in, band->image, y, 0) + group * d->channels;
            if (filled) stage_pixels(to, d->pixel_size, from, in.pitch, in.width, d->channels);
            stage_zeros(to + filled, d->line_size - filled);
            to += d->line_size;
        }
    }
}

#define DEPTHWISE_RUN 4  // rows, to which their number is rounded up

INLINE ivec staged_vector(global const char *at) {
    typedef JOIN(short, VEC) svec __attribute__((aligned(1)));
    if (PACK == 2) return to_ivec(*(global const svec *)at);
    return OFFSET ? to_ivec(JOIN(as_uchar, VEC)(BYTES(at))) : to_ivec(BYTES(at));
}

// Each segment is one tap. Weights are [vector of channels][tap], each a short in the lower half of its word.
NOINLINE void sum_depthwise(const Gemm *gemm) {
    Gemm g = *gemm;
    ROLLED(n, g.vectors) {
        _Pragma("unroll 1") for (long row = 0; row < g.rows; row += DEPTHWISE_RUN) {
            global const char *x = g.x + row * g.x_pitch + n * VEC * (4 / PACK);
            ivec sum[DEPTHWISE_RUN];
            UNROLLED(m, DEPTHWISE_RUN) sum[m] = 0;
            ROLLED(tap, g.segments) UNROLLED(m, DEPTHWISE_RUN) {
                ivec value = staged_vector(x + m * g.x_pitch + g.offsets[tap]);
                sum[m] = X86 ? dot2(sum[m], value, g.weights[tap]) : sum[m] + value * (g.weights[tap] << 16 >> 16);
            }
            UNROLLED(m, DEPTHWISE_RUN) g.to[(row + m) * g.to_pitch + n] = sum[m];
        }
        g.weights += g.segments;
    }
}

INLINE void sum_rows(const Gemm *gemm, bool depthwise) {
    if (depthwise) sum_depthwise(gemm);
#if TILES
    else gemm_tiles(gemm);
#else
    else if (PACK == 4) gemm_bytes(gemm);
    else gemm_shorts(gemm);
#endif
}

// The band's rows from `start` to `stop`, line by line.
INLINE void requantize_rows(const Memory *memory, global const DirectArgs *d, OutputPatch band, global const ivec *sums,
                            uint start, uint stop) {
    OutputPatch piece = band;
    piece.height = 1;
    for (int y = start / d->row_width, line = y * d->row_width; line < stop; y++, line += d->row_width) {
        int left = imax((int)start - line, 0);
        piece.width = imin(stop - line, band.width) - left;
        piece.values = patch_at(band, y, left);
        if (piece.width > 0) requantize(memory, d->epilogue.own, &piece, sums + (line + left - start) * band.vectors, 0);
    }
}

NOINLINE void convolve_direct(const Memory *memory, global const DirectArgs *d, uint item) {
    global const Epilogue *epilogue = &d->epilogue;
    uint parts = (d->group_vectors + d->part_vectors - 1) / d->part_vectors;
    uint band = item % d->bands;
    uint part = item / d->bands % parts;
    uint group = item / d->bands / parts % d->groups;
    int side = epilogue->pooled.span ? 2 : 1;
    int top = side * part_start(epilogue->height / side, band, d->bands);
    OutputPatch patch = {
        .image = item / d->bands / parts / d->groups,
        .top = top,
        .height = side * part_start(epilogue->height / side, band + 1, d->bands) - top,
        .width = epilogue->width,
        .first = group * d->group_vectors + part * d->part_vectors,
    };
    int end = imin(patch.first + d->part_vectors, (group + 1) * d->group_vectors);
    int rows = (patch.height - 1) * d->row_width + patch.width;
    stage_band(memory, d, &patch, group);
    Gemm gemm = {
        .to = (global ivec *)(memory->own + d->sums_at),
        .offsets = ints_at(memory, d->offsets),
        .x_pitch = (long)d->window.stride_x * d->pixel_size,
        .segments = d->segments,
        .depth = d->depth,
    };
#if TILES
    open_tiles();
#endif
    for (; patch.first < end; patch.first += patch.vectors) {
        patch.vectors = imin(FILTER_RUN / VEC, end - patch.first);
        patch = placed(memory, epilogue, patch, memory->own);
        global const char *x = (global const char *)(memory->own + d->staged_at);
        if (d->depthwise) x += patch.first * VEC * (4 / PACK);
        gemm.weights = (global const ivec *)(memory->data + d->weights) + (long)patch.first * d->segments * d->depth;
        gemm.vectors = patch.vectors;
        gemm.to_pitch = patch.vectors;
        for (int row = 0; row < rows; row += gemm.rows) {
            gemm.rows = imin(d->run, rows - row);
            gemm.x = x + row * gemm.x_pitch;
            gemm.repeats = row > 0;
            sum_rows(&gemm, d->depthwise);
            requantize_rows(memory, d, patch, gemm.to, row, row + gemm.rows);
        }
        run_epilogue(memory, epilogue, &patch);
    }
#if TILES
    close_tiles();
#endif
}
