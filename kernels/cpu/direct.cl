// Direct convolution. An item is a band of the result's lines by a part of one group's filters.
//
// The rows of the matrix product are the pixels' windows, and there are three ways to come by them:
//
// IN_PLACE  a 1x1 window is the pixel itself
// WINDOWS   each window is copied to scratch memory, as [window line][window column][channel]
// STRIP     for up to four channels: the lines under one line of the result are interleaved as
//           [column][window line][channel], so that each window is one run of that strip, and neighbours overlap

enum { IN_PLACE, WINDOWS, STRIP };

typedef struct {
    Result result;
    Tensor in;
    Window window;
    int reading;
    int channels;  // of one tap
    int depth;     // of the matrix product
    int groups, group_vectors, part_vectors, bands;
    int run;  // of pixels that are read in place, or 0 for the whole band
    int weights, bias;
    int rows_at;  // in scratch memory, after the patch
} Direct;

INLINE void copy_windows(const Memory *memory, global const Direct *d, Patch p, int group, global float *to) {
    Window w = d->window;
    Tensor in = d->in;
    int channels = d->channels;
    ROLLED(y, p.height) ROLLED(x, p.width) ROLLED(i, w.height) ROLLED(j, w.width) {
        int line = (p.top + y) * w.stride_y - w.top + i * w.dilation, column = x * w.stride_x - w.left + j * w.dilation;
        global const float *from = memory->arena + pixel_at(in, p.image, line, column) + group * channels;
        if (!contains(in, line, column)) ROLLED(c, channels / 4) ((global float4 *)to)[c] = 0.0f;
        else if (channels % VEC) ROLLED(c, channels / 4) ((global float4 *)to)[c] = ((global const float4 *)from)[c];
        else EACH_VECTOR(c, channels / VEC) store(to + c, load(from + c));
        to += channels;
    }
}

typedef float4 loose_float4 __attribute__((aligned(4)));

// Pixels are stored four floats at a time, so each overwrites the padding of the one before.
INLINE void copy_strip(const Memory *memory, global const Direct *d, int image, int y, global float *to) {
    Window w = d->window;
    Tensor in = d->in;
    long channels = d->channels, line_pitch = in.width * in.pitch;
    int top = y * w.stride_y - w.top, end = (d->result.width - 1) * w.stride_x - w.left + w.width;
    for (int column = -w.left; column < end;) {
        if (w.height == 3 && contains(in, top, column) && top + 3 <= in.height) {
            global const float *from = memory->arena + pixel_at(in, image, top, column);
            for (int stop = least(end, in.width); column < stop; column++, from += in.pitch, to += 3 * channels)
                UNROLLED(i, 3) *(global loose_float4 *)(to + i * channels) = *(global float4 *)(from + i * line_pitch);
        } else {
            ROLLED(i, w.height) {
                global const float4 *from = (global float4 *)(memory->arena + pixel_at(in, image, top + i, column));
                *(global loose_float4 *)to = contains(in, top + i, column) ? *from : (float4)0.0f;
                to += channels;
            }
            column++;
        }
    }
    *(global loose_float4 *)to = 0.0f;  // the last window's depth is rounded up into this
}

// With few weights it is the pixels that come from memory, so each run of them prefetches the next.
INLINE void multiply_in_runs(Product product, int run) {
    for (int left = product.rows; left; left -= product.rows) {
        product.rows = run && left >= 2 * run ? run : left;
        product.next_x = run ? product.x + product.rows * product.x_pitch : 0;
        multiply(&product);
        product.x = product.next_x, product.to += product.rows * product.to_pitch;
    }
}

OUTLINE void convolve_directly(const Memory *memory, global const Direct *d, uint item) {
    global const Result *result = &d->result;
    uint parts = (d->group_vectors + d->part_vectors - 1) / d->part_vectors, band = item % d->bands;
    uint part = item / d->bands % parts, group = item / d->bands / parts % d->groups;
    int side = result->pooled.span ? 2 : 1, top = side * share(result->height / side, band, d->bands);
    Patch patch = {
        .image = item / d->bands / parts / d->groups,
        .top = top,
        .height = side * share(result->height / side, band + 1, d->bands) - top,
        .width = result->width,
        .first = group * d->group_vectors + part * d->part_vectors,
        .vectors = least(d->part_vectors, d->group_vectors - part * d->part_vectors),
    };
    patch = result->output.span ? patch_in(memory, result->output, patch) : patch_in_scratch(memory->own, patch);
    global float *rows = memory->own + d->rows_at;
    Product product = {
        .x = rows,
        .to = patch.values,
        .weights = memory->data + d->weights + (long)patch.first * VEC * d->depth,
        .bias = memory->data + d->bias + patch.first * VEC,
        .x_pitch = d->depth,
        .to_pitch = patch.pitch,
        .to_step = VEC,
        .rows = patch.height * patch.width,
        .depth = d->depth,
        .vectors = patch.vectors,
        .slope = result->activation.slope,
    };
    if (d->reading == STRIP) {
        product.rows = patch.width, product.x_pitch = d->window.stride_x * d->window.height * d->channels;
        ROLLED(y, patch.height) {
            copy_strip(memory, d, patch.image, top + y, rows);
            product.to = patch_at(patch, y, 0);
            multiply(&product);
        }
    } else if (d->reading == WINDOWS) {
        copy_windows(memory, d, patch, group, rows);
        multiply(&product);
    } else {
        product.x = memory->arena + pixel_at(d->in, patch.image, top, 0) + group * d->channels;
        product.x_pitch = d->in.pitch;
        multiply_in_runs(product, d->run);
    }
    finish(memory, result, &patch);
}
