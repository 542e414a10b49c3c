// The two ends of a Winograd F(4x4, 3x3) convolution. Between them, conv.cl does the 36 matrix products as the groups
// of a 1x1 convolution. A work-item takes one channel of one tile, so VEC is 1.
//
//   transformed input  [image][tile][36][channels]        products  [image][tile][36][filters]

#include "common/tensor.cl"
#include "common/grid.cl"
#include "common/activations.cl"
#include "common/winograd.cl"
#include "gpu/result.cl"

SIMPLE_KERNEL winograd_input(global const stored *restrict arena, global float *restrict transformed, Tensor in,
                             Window window, int across, int tiles) {
    uint tile = (uint)get_global_id(0) / in.span, channel = (uint)get_global_id(0) - tile * in.span;
    if (tile >= tiles) return;
    int image = get_global_id(1), top = tile / across * 4 - window.top, left = tile % across * 4 - window.left;
    vec v[36];
    UNROLLED(y, 6) UNROLLED(x, 6)
        v[6 * y + x] = contains(in, top + y, left + x) ? load(arena + pixel_at(in, image, top + y, left + x) + channel) : 0.0f;
    UNROLLED(y, 6) transform_input(v + 6 * y, 1);
    UNROLLED(x, 6) transform_input(v + x, 6);
    transformed += (image * tiles + tile) * 36 * in.span + channel;
    UNROLLED(i, 36) transformed[i * in.span] = v[i];
}

SIMPLE_KERNEL winograd_output(global stored *arena, global const float *restrict products,
                              global const float *restrict bias, Result result, int across, int tiles) {
    uint tile = (uint)get_global_id(0) / result.filters, filter = (uint)get_global_id(0) - tile * result.filters;
    if (tile >= tiles) return;
    int image = get_global_id(1), top = tile / across * 4, left = tile % across * 4;
    products += (image * tiles + tile) * 36 * result.filters + filter;
    vec v[36], offset = bias[filter];
    UNROLLED(i, 36) v[i] = products[i * result.filters];
    UNROLLED(x, 6) transform_output(v + x, 6);
    UNROLLED(y, 4) transform_output(v + 6 * y, 1);
    UNROLLED(block, 4) {
        Place corner = {image, top + block / 2 * 2, left + block % 2 * 2};
        vec largest = -FLT_MAX;
        UNROLLED(i, 4) {
            Place at = {image, corner.y + i / 2, corner.x + i % 2};
            vec sum = v[6 * (block / 2 * 2 + i / 2) + block % 2 * 2 + i % 2] + offset;
            if (at.y < result.height && at.x < result.width)
                largest = fmax(largest, write_result(arena, result, at, filter, sum));
        }
        if (corner.y < result.height && corner.x < result.width) write_pooled(arena, result, corner, filter, largest);
    }
}
