// The input and output transforms of Winograd's F(4x4, 3x3). Between them, conv.cl does the 36 GEMMs as the groups
// of a 1x1 convolution. A work-item takes one channel of one tile, so VEC is 1.
//
//   transformed input  [image][tile][36][channels]        products  [image][tile][36][filters]

#include "common/tensor.cl"
#include "common/grid.cl"
#include "common/activations.cl"
#include "common/winograd.cl"
#include "gpu/epilogue.cl"

COMMON_KERNEL winograd_input(global const stored *restrict arena, global float *restrict transformed, Tensor in,
                             Window window, int across, int tiles) {
    uint tile = (uint)get_global_id(0) / in.span;
    uint channel = (uint)get_global_id(0) - tile * in.span;
    if (tile >= tiles) return;
    int image = get_global_id(1);
    int top = tile / across * 4 - window.top;
    int left = tile % across * 4 - window.left;
    stored bits[36];  // converting each at once would wait for it, before the next is asked for
    vec v[36];
    UNROLLED(y, 6) UNROLLED(x, 6)
        bits[6 * y + x] = contains(in, top + y, left + x) ? arena[pixel_at(in, image, top + y, left + x) + channel] : 0;
    UNROLLED(i, 36) v[i] = widen1(bits[i]);
    UNROLLED(y, 6) transform_input(v + 6 * y, 1);
    UNROLLED(x, 6) transform_input(v + x, 6);
    transformed += (image * tiles + tile) * 36 * in.span + channel;
    UNROLLED(i, 36) transformed[i * in.span] = v[i];
}

COMMON_KERNEL winograd_output(global stored *arena, global const float *restrict products,
                              global const float *restrict bias, Epilogue epilogue, int across, int tiles) {
    uint tile = (uint)get_global_id(0) / epilogue.filters;
    uint filter = (uint)get_global_id(0) - tile * epilogue.filters;
    if (tile >= tiles) return;
    int image = get_global_id(1);
    int top = tile / across * 4;
    int left = tile % across * 4;
    products += (image * tiles + tile) * 36 * epilogue.filters + filter;
    vec v[36];
    vec offset = bias[filter];
    UNROLLED(i, 36) v[i] = products[i * epilogue.filters];
    UNROLLED(x, 6) transform_output(v + x, 6);
    stored residuals[16] = {0};  // all loads come first, since none could pass a store
    if (epilogue.residual.span) UNROLLED(i, 16) {
        int y = min(top + i / 4, epilogue.height - 1);
        int x = min(left + i % 4, epilogue.width - 1);
        residuals[i] = arena[pixel_at(epilogue.residual, image, y, x) + filter];
    }
    UNROLLED(y, 4) transform_output(v + 6 * y, 1);
    UNROLLED(block, 4) {
        Coord corner = (Coord)(left + block % 2 * 2, top + block / 2 * 2, image);
        vec largest = -FLT_MAX;
        UNROLLED(i, 4) {
            int y = block / 2 * 2 + i / 2;
            int x = block % 2 * 2 + i % 2;
            Coord at = (Coord)(left + x, top + y, image);
            vec sum = activate(v[6 * y + x] + offset, epilogue.slope) + widen1(residuals[4 * y + x]);
            if (at.y < epilogue.height && at.x < epilogue.width) {
                WRITE_RESULT(arena, epilogue, at, filter, sum);
                largest = fmax(largest, sum);
            }
        }
        if (corner.y < epilogue.height && corner.x < epilogue.width)
            WRITE_POOLED(arena, epilogue, corner, filter, largest);
    }
}
