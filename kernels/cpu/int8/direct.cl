// Direct convolution.
//
// The input under a band is first staged: copied to scratch memory with its padding, as the dot product's operands.
// With a stride, the lines are dealt into that many phases. Each tap then lies at one offset from every window's start,
// and the windows follow each other at one pitch, even from a line's end to the next line. So the band is one flat run
// of the GEMM's rows. Of each line's `row_width` rows, those past the output's width are computed and dropped.
//
// For an image of up to four channels, the three lines under a line of the output are instead interleaved as a strip,
// [column][window line][channel]. A whole window is then one run.

typedef struct {
    int row_width;
    int phases, halo;  // a phase has `halo` more lines than the band
} BandLayout;

typedef struct {
    Epilogue epilogue;
    Tensor source;
    Window window;
    Split split;
    BandLayout layout;
    int pack;                               // values in a word: see PACK and PAIRS
    int strips;                             // 1 to stage strips
    int channels;                           // that are staged of each pixel
    int pixel_size, line_size, phase_size;  // in bytes, when staged. A line's padding on the right runs into the next
    int run;                                // so many rows are summed at a time, for FILTER_RUN filters
    int segments, depth, offsets, weights;
    int sums_at, staged_at;  // in scratch memory, after the patch
} DirectArgs;

#define FILTER_RUN 64
#define STRIP_LINES 3
#define BYTE_OFFSETS (OFFSET ? 0x80808080u : 0u)

typedef short16 unaligned_short16 __attribute__((aligned(1)));
typedef short8 unaligned_short8 __attribute__((aligned(1)));
typedef char8 unaligned_char8 __attribute__((aligned(1)));

// The stage_ functions write up to a LINE past their end, so staging goes from lower addresses to higher ones.
INLINE void stage_zeros(const int pack, global char *to, long size) {
    int zeros = pack == 4 ? BYTE_OFFSETS : 0;
    _Pragma("unroll 1") for (long i = 0; i < size; i += LINE) *(global unaligned_line *)(to + i) = zeros;
}

INLINE void stage_pixels(const int pack, global char *to, long pixel_size, global const char *from, long pitch,
                         long pixels, long channels) {
    if (pixel_size == pitch * (4 / pack) && channels == pitch) {
        channels *= pixels;
        pixels = 1;
    }
    _Pragma("unroll 1") for (; pixels; pixels--, to += pixel_size, from += pitch) {
        long c = 0;
        _Pragma("unroll 1") do {
            if (pack == 2) {
                *(global unaligned_short16 *)(to + 2 * c) = convert_short16(*(global unaligned_char16 *)(from + c));
                c += 16;
            } else if (channels > 32) {
                *(global unaligned_line *)(to + c) = *(global const unaligned_line *)(from + c) ^ (int)BYTE_OFFSETS;
                c += LINE;
            } else {
                *(global unaligned_char16 *)(to + c) = *(global unaligned_char16 *)(from + c) ^ (char)OFFSET;
                c += 16;
            }
        } while (c < channels);
    }
}

INLINE void stage_phases(const int pack, const Memory *memory, global const DirectArgs *d, const OutputPatch *band,
                         int group) {
    Window w = d->window;
    Tensor in = d->source;
    long left = (long)w.left * d->pixel_size;
    long pixels = (long)in.width * d->pixel_size;
    ROLLED(phase, d->layout.phases) {
        global char *to = (global char *)(memory->own + d->staged_at) + (long)phase * d->phase_size;
        stage_zeros(pack, to, left);
        to += left;
        ROLLED(i, band->height + d->layout.halo) {
            int y = (band->top + i) * w.stride_y + phase - w.top;
            long filled = contains(in, y, 0) ? pixels : 0;
            global const char *from = bytes_at(memory, in, band->image, y, 0) + group * d->channels;
            if (filled) stage_pixels(pack, to, d->pixel_size, from, in.pitch, in.width, d->channels);
            stage_zeros(pack, to + filled, d->line_size - filled);
            to += d->line_size;
        }
    }
}

NOINLINE void stage_band(const Memory *memory, global const DirectArgs *d, const OutputPatch *band, int group) {
    if (PACK == 4 || (PAIRS && d->pack == 4)) stage_phases(4, memory, d, band, group);
    else stage_phases(2, memory, d, band, group);
}

// The one segment's offset is zero. More zeros follow it, which stand for a line above or below the input.
NOINLINE void stage_strips(const Memory *memory, global const DirectArgs *d, const OutputPatch *band) {
    Window w = d->window;
    Tensor in = d->source;
    long step = d->channels * (4 / PACK);
    global char *to = (global char *)(memory->own + d->staged_at);
    stage_zeros(PACK, to, w.left * STRIP_LINES * step);
    to += w.left * STRIP_LINES * step;
    ROLLED(line, band->height) {
        int top = (band->top + line) * w.stride_y - w.top;
        global char *end = to + d->line_size;
        global const char *zeros = (global const char *)ints_at(memory, d->offsets);
        global const char *from[STRIP_LINES];
        UNROLLED(i, STRIP_LINES)
            from[i] = contains(in, top + i, 0) ? bytes_at(memory, in, band->image, top + i, 0) : zeros;
        _Pragma("unroll 1") for (long x = 0; x < (long)in.width * in.pitch; x += in.pitch) UNROLLED(i, STRIP_LINES) {
            global const char *pixel = from[i] + x;
            if (PACK == 2) *(global unaligned_short8 *)to = convert_short8(*(global const unaligned_char8 *)pixel);
            else *(global unaligned_int *)to = *(global const unaligned_int *)pixel ^ BYTE_OFFSETS;
            to += step;
        }
        stage_zeros(PACK, to, end - to);
        to = end;
    }
}

INLINE void sum_rows(const Gemm *gemm, int pack) {
#if TILES
    gemm_tiles(gemm);
#else
    if (PACK == 4 || (PAIRS && pack == 4)) gemm_bytes(gemm);
    else gemm_shorts(gemm);
#endif
}

// The band's rows from `start` to `stop`: line by line, or at once if none is dropped.
INLINE void requantize_rows(const Memory *memory, global const DirectArgs *d, OutputPatch band, global const ivec *sums,
                            uint start, uint stop) {
    bool whole = d->layout.row_width == band.width;
    int row_width = whole ? stop : d->layout.row_width;
    int width = whole ? stop : band.width;
    OutputPatch piece = band;
    piece.height = 1;
    for (int y = start / row_width, line = y * row_width; line < stop; y++, line += row_width) {
        int left = imax((int)start - line, 0);
        piece.width = imin(stop - line, width) - left;
        piece.values = patch_at(band, y, left);
        if (piece.width > 0)
            requantize(memory, d->epilogue.own, &piece, sums + (line + left - start) * band.vectors, 0);
    }
}

NOINLINE void convolve_direct(const Memory *memory, global const DirectArgs *d, uint item) {
    global const Epilogue *epilogue = &d->epilogue;
    OutputPatch patch;
    int group = locate_band(epilogue, &d->split, item, &patch);
    if (d->strips) stage_strips(memory, d, &patch);
    else stage_band(memory, d, &patch, group);
    Gemm gemm = {
        .to = (global ivec *)(memory->own + d->sums_at),
        .offsets = ints_at(memory, d->offsets),
        .x_pitch = (long)d->window.stride_x * d->pixel_size,
        .all_rows = (patch.height - 1) * d->layout.row_width + patch.width,
        .segments = d->segments,
        .depth = d->depth,
    };
#if TILES
    open_tiles();
#endif
    for (int end = patch.first + patch.vectors; patch.first < end; patch.first += patch.vectors) {
        patch.vectors = imin(FILTER_RUN / VEC, end - patch.first);
        patch = placed(memory, epilogue, patch, memory->own);
        gemm.weights = (global const ivec *)(memory->data + d->weights) + (long)patch.first * d->segments * d->depth;
        gemm.vectors = patch.vectors;
        gemm.followed = patch.first + patch.vectors < end;
        gemm.to_pitch = patch.vectors * sizeof(ivec);
        for (gemm.first_row = 0; gemm.first_row < gemm.all_rows; gemm.first_row += gemm.rows) {
            gemm.rows = imin(d->run, gemm.all_rows - gemm.first_row);
            gemm.x = (global const char *)(memory->own + d->staged_at) + gemm.first_row * gemm.x_pitch;
            sum_rows(&gemm, d->pack);
            requantize_rows(memory, d, patch, gemm.to, gemm.first_row, gemm.first_row + gemm.rows);
        }
        run_epilogue(memory, epilogue, &patch);
    }
#if TILES
    close_tiles();
#endif
}
