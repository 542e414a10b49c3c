// Direct convolution, in the items of bands.cl.
//
// Each row of the GEMM is one output pixel's window. `input_mode` says where those rows come from:
//
// IN_PLACE  a 1x1 window is the pixel itself
// IM2COL    each window is copied to scratch memory, as [window line][window column][channel]
// STRIP     for up to four channels: the lines under one line of the output are interleaved as
//           [column][window line][channel], so that each window is one run of that strip, and neighbours overlap

enum { IN_PLACE, IM2COL, STRIP };

typedef struct {
    Epilogue epilogue;
    Tensor source;
    Window window;
    Split split;
    int input_mode;
    int channels;  // of one tap
    int depth;     // of the GEMM
    int run;  // of pixels that are read in place, or 0 for the whole band
    int weights, half_weights, bias;
    int im2col_at;  // where the copied rows go in scratch memory, after the patch
} DirectArgs;

INLINE void im2col(const Memory *memory, global const DirectArgs *d, OutputPatch p, int group, global float *to) {
    Window w = d->window;
    Tensor in = d->source;
    int channels = d->channels;
    ROLLED(y, p.height) ROLLED(x, p.width) ROLLED(i, w.height) ROLLED(j, w.width) {
        int line = (p.top + y) * w.stride_y - w.top + i * w.dilation;
        int column = x * w.stride_x - w.left + j * w.dilation;
        global const float *from = memory->arena + pixel_at(in, p.image, line, column) + group * channels;
        if (!contains(in, line, column)) ROLLED(c, channels / 4) ((global float4 *)to)[c] = 0.0f;
        else if (channels % VEC) ROLLED(c, channels / 4) ((global float4 *)to)[c] = ((global const float4 *)from)[c];
        else EACH_VECTOR(c, channels / VEC) store(to + c, load(from + c));
        to += channels;
    }
}

typedef float4 unaligned_float4 __attribute__((aligned(4)));

// Pixels are stored four floats at a time, so each overwrites the padding of the one before.
INLINE void copy_strip(const Memory *memory, global const DirectArgs *d, int image, int y, global float *to) {
    Window w = d->window;
    Tensor in = d->source;
    long channels = d->channels;
    long line_pitch = in.width * in.pitch;
    int top = y * w.stride_y - w.top;
    int end = (d->epilogue.width - 1) * w.stride_x - w.left + w.width;
    for (int column = -w.left; column < end;) {
        if (w.height == 3 && contains(in, top, column) && top + 3 <= in.height) {
            global const float *from = memory->arena + pixel_at(in, image, top, column);
            for (int stop = imin(end, in.width); column < stop; column++, from += in.pitch, to += 3 * channels)
                UNROLLED(i, 3)
                    *(global unaligned_float4 *)(to + i * channels) = *(global float4 *)(from + i * line_pitch);
        } else {
            ROLLED(i, w.height) {
                global const float4 *from = (global float4 *)(memory->arena + pixel_at(in, image, top + i, column));
                *(global unaligned_float4 *)to = contains(in, top + i, column) ? *from : (float4)0.0f;
                to += channels;
            }
            column++;
        }
    }
    *(global unaligned_float4 *)to = 0.0f;  // the last window's depth is rounded up into this
}

// With few weights it is the pixels that come from memory, so each run of them prefetches the next.
INLINE void gemm_in_runs(Gemm gemm, int run) {
    for (int left = gemm.rows; left; left -= gemm.rows) {
        gemm.rows = run && left >= 2 * run ? run : left;
        gemm.next_x = run ? gemm.x + gemm.rows * gemm.x_pitch : 0;
        run_gemm(&gemm);
        gemm.x = gemm.next_x;
        gemm.to += gemm.rows * gemm.to_pitch;
    }
}

NOINLINE void convolve_direct(const Memory *memory, global const DirectArgs *d, uint item) {
    global const Epilogue *epilogue = &d->epilogue;
    OutputPatch patch;
    int group = locate_band(epilogue, &d->split, item, &patch);
    patch = epilogue->output.span ? patch_in(memory, epilogue->output, patch) : patch_in_scratch(memory->own, patch);
    global float *rows = memory->own + d->im2col_at;
    Gemm gemm = {
        .x = rows,
        .to = patch.values,
        .weights = memory->data + d->weights + ((long)patch.first * VEC * d->depth >> d->half_weights),
        .bias = memory->data + d->bias + patch.first * VEC,
        .x_pitch = d->depth,
        .to_pitch = patch.pitch,
        .to_step = VEC,
        .rows = patch.height * patch.width,
        .depth = d->depth,
        .vectors = patch.vectors,
        .slope = epilogue->activation.slope,
        .widened = d->half_weights ? room_to_widen(memory) : 0,
    };
    if (d->input_mode == STRIP) {
        gemm.rows = patch.width;
        gemm.x_pitch = d->window.stride_x * d->window.height * d->channels;
        ROLLED(y, patch.height) {
            copy_strip(memory, d, patch.image, patch.top + y, rows);
            gemm.to = patch_at(patch, y, 0);
            run_gemm(&gemm);
        }
    } else if (d->input_mode == IM2COL) {
        im2col(memory, d, patch, group, rows);
        run_gemm(&gemm);
    } else {
        gemm.x = memory->arena + pixel_at(d->source, patch.image, patch.top, 0) + group * d->channels;
        gemm.x_pitch = d->source.pitch;
        gemm_in_runs(gemm, d->run);
    }
    run_epilogue(memory, epilogue, &patch);
}
