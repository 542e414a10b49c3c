// A depthwise convolution with the 1x1 convolution after it (the projection) and, if there is one, that before it (the
// expansion). A work-group makes all filters of one tile of pixels. The wide tensors never leave local memory:
//
//   in --expand or copy--> patch --depthwise--> filtered --project--> partials --add up, activate, + residual--> out
//
// The patch is the tile with the halo that its windows need, so neighbouring groups expand some pixels twice. A small
// tile has too few results to occupy a group, so the projection's depth is cut into slices. Their partials then take
// the patch's place.
//
//   weights  the expansion's [input][vector], the depthwise [tap][vector] and the projection's [channel][vector],
//            each followed by a row of biases
//
// LOCAL_VECTORS  room for `filtered`, and for the larger of the patch and the partials

#include "common/tensor.cl"
#include "common/grid.cl"
#include "common/activations.cl"
#include "gpu/layer.cl"

typedef struct {
    Window window;
    Activation of_expansion, of_depthwise, of_projection;
    uint inputs, channels, filters;  // in vectors. Without an expansion there are no inputs
    uint height, width;              // of the tile
    uint run, slices;                // the height is a multiple of the run
    int unused[3];
} Block;

typedef struct {
    int image, y, x;     // the tile's corner in `out`
    int top, left;       // the patch's corner in `in`
    uint pixels, pitch;  // of `filtered`. An odd pitch puts neighbouring pixels into different banks
    uint patch_width, patch_pixels;
} Tile;

#define SHARED_OUT(n, count) _Pragma("unroll 1") for (uint n = LOCAL_ID; n < (count); n += GROUP_SIZE)

INLINE Tile tile_of(Block b, Tensor out, uint image, uint group) {
    Window window = b.window;
    uint across = (out.width + b.width - 1) / b.width;
    Tile t;
    t.image = image;
    t.y = group / across * b.height;
    t.x = group % across * b.width;
    t.top = t.y * window.stride_y - window.top;
    t.left = t.x * window.stride_x - window.left;
    t.pixels = b.height * b.width;
    t.pitch = b.channels | 1;
    t.patch_width = (b.width - 1) * window.stride_x + window.width;
    t.patch_pixels = ((b.height - 1) * window.stride_y + window.height) * t.patch_width;
    return t;
}

INLINE void copy_patch(local vec *patch, global const stored *arena, Tensor in, Block b, Tile t) {
    _Pragma("unroll 4") for (uint n = LOCAL_ID; n < t.patch_pixels * b.channels; n += GROUP_SIZE) {
        uint pixel = n / b.channels;
        int y = t.top + pixel / t.patch_width;
        int x = t.left + pixel % t.patch_width;
        patch[n] = load_padded(arena, in, t.image, y, x, VEC * (n % b.channels));
    }
}

// A work-item takes a vector of four pixels, which lie a quarter of the patch apart.
INLINE void expand_patch(local vec *patch, global const stored *arena, Tensor in, global const vec *weights,
                         Block b, Tile t) {
    uint quarter = (t.patch_pixels + 3) / 4;
    SHARED_OUT(n, quarter * b.channels) {
        uint first = n / b.channels;
        uint vector = n % b.channels;
        global const stored *from[4];
        bool inside[4];
        vec sums[4];
        UNROLLED(m, 4) {
            int y = t.top + (first + m * quarter) / t.patch_width;
            int x = t.left + (first + m * quarter) % t.patch_width;
            inside[m] = contains(in, y, x);
            from[m] = arena + pixel_at(in, t.image, inside[m] ? y : 0, inside[m] ? x : 0);
            sums[m] = weights[VEC * b.inputs * b.channels + vector];
        }
        _Pragma("unroll 2") for (uint k = 0; k < b.inputs; k++) {
            vec pixels[4];
            UNROLLED(m, 4) pixels[m] = load(from[m] + VEC * k);
            multiply_add(sums, pixels, weights + VEC * k * b.channels + vector, b.channels);
        }
        UNROLLED(m, 4) if (first + m * quarter < t.patch_pixels)
            patch[n + m * quarter * b.channels] = inside[m] ? apply(b.of_expansion, sums[m]) : (vec)0.0f;
    }
}

INLINE void filter_patch(local vec *filtered, local const vec *patch, global const vec *weights, Block b,
                         Tile t) {
    Window window = b.window;
    SHARED_OUT(n, t.pixels / b.run * b.channels) {
        uint vector = n % b.channels;
        uint x = n / b.channels % b.width;
        uint y = n / b.channels / b.width * b.run;
        uint corner = y * window.stride_y * t.patch_width + x * window.stride_x;
        local const vec *from = patch + corner * b.channels + vector;
        vec sums[MAX_RUN];
        UNROLLED(r, MAX_RUN) sums[r] = weights[window.height * window.width * b.channels + vector];
        EACH_TAP(j, window.width) EACH_TAP(i, window.height) {
            vec w = weights[(i * window.width + j) * b.channels + vector];
            EACH_OF_RUN(r, b.run) sums[r] += w * from[((r * window.stride_y + i) * t.patch_width + j) * b.channels];
        }
        EACH_OF_RUN(r, b.run) filtered[((y + r) * b.width + x) * t.pitch + vector] = apply(b.of_depthwise, sums[r]);
    }
}

// `partials` is [slice][pixel][vector]. As above, a work-item's four pixels lie a quarter of the tile apart.
INLINE void project(local vec *partials, local const vec *filtered, global const vec *weights, Block b,
                    Tile t) {
    uint quarter = (t.pixels + 3) / 4;
    SHARED_OUT(n, b.slices * quarter * b.filters) {
        uint vector = n % b.filters;
        uint first = n / b.filters % quarter;
        uint slice = n / b.filters / quarter;
        vec sums[4];
        UNROLLED(m, 4) sums[m] = 0.0f;
        _Pragma("unroll 2") for (uint k = slice; k < b.channels; k += b.slices) {
            vec pixels[4];
            UNROLLED(m, 4) pixels[m] = filtered[min(first + m * quarter, t.pixels - 1) * t.pitch + k];
            multiply_add(sums, pixels, weights + VEC * k * b.filters + vector, b.filters);
        }
        UNROLLED(m, 4) if (first + m * quarter < t.pixels)
            partials[(slice * t.pixels + first + m * quarter) * b.filters + vector] = sums[m];
    }
}

INLINE void write_tile(global stored *arena, Tensor out, Tensor residual, local const vec *partials,
                       global const vec *bias, Block b, Tile t) {
    SHARED_OUT(n, t.pixels * b.filters) {
        uint vector = n % b.filters;
        int y = t.y + n / b.filters / b.width;
        int x = t.x + n / b.filters % b.width;
        if (!contains(out, y, x)) continue;
        vec added = residual.span ? load(arena + pixel_at(residual, t.image, y, x) + VEC * vector) : (vec)0.0f;
        vec sum = bias[vector];
        for (uint slice = 0; slice < b.slices; slice++) sum += partials[slice * t.pixels * b.filters + n];
        store(arena + pixel_at(out, t.image, y, x) + VEC * vector, apply(b.of_projection, sum) + added);
    }
}

COMMON_KERNEL separable(ARENA, Tensor in, Tensor out, Tensor residual, global const vec *restrict weights,
                        Block given) {
    const Block b = SIZES;
    LOCAL_ARRAY(shared, LOCAL_VECTORS);
    Tile t = tile_of(b, out, IMAGE, GROUP_ID);
    local vec *filtered = shared;
    local vec *patch = shared + t.pixels * t.pitch;
    if (b.inputs) {
        expand_patch(patch, arena, in, weights, b, t);
        weights += (VEC * b.inputs + 1) * b.channels;
    } else {
        copy_patch(patch, arena, in, b, t);
    }
    sync_group();
    filter_patch(filtered, patch, weights, b, t);
    weights += (b.window.height * b.window.width + 1) * b.channels;
    sync_group();
    project(patch, filtered, weights, b, t);
    sync_group();
    write_tile(arena, out, residual, patch, weights + VEC * b.channels * b.filters, b, t);
}
