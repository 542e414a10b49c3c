// Convolution in many narrow groups, which would leave most of a GEMM's tile empty. A work-item makes four filters of a
// run of four pixels, and its neighbours take the next filters, so that together they read whole pixels.
//
//   weights  [tap][channel of the group][vector of filters], then the biases

#include "common/tensor.cl"
#include "common/grid.cl"
#include "common/activations.cl"
#include "gpu/layer.cl"

typedef struct {
    Window window;
    Activation activation;
    int channels, filters;  // vectors in one group
    int unused[4];
} Layer;

COMMON_KERNEL grouped(global stored *arena, Tensor in, Tensor out, Tensor residual, global const vec *restrict weights,
                      Layer given) {
    const Layer layer = SIZES;
    Window window = layer.window;
    int image = get_global_id(1);
    uint vectors = out.channels / VEC;
    uint vector = (uint)get_global_id(0) % vectors;
    int x = (uint)get_global_id(0) / vectors % out.width;
    int y = (uint)get_global_id(0) / vectors / out.width * 4;
    if (y >= out.height) return;
    int top = y * window.stride_y - window.top;
    int left = x * window.stride_x - window.left;
    int first = vector / layer.filters * layer.channels;
    vec sums[4];
    UNROLLED(r, 4) sums[r] = weights[window.height * window.width * VEC * layer.channels * vectors + vector];
    ROLLED(k, layer.channels) ROLLED(j, window.width) EACH_TAP(i, window.height) {
        vec pixels[4];
        UNROLLED(r, 4) {
            int row = top + (r * window.stride_y + i * window.dilation);
            pixels[r] = load_padded(arena, in, image, row, left + j * window.dilation, VEC * (first + k));
        }
        int step = (i * window.width + j) * layer.channels + k;
        multiply_add(sums, pixels, weights + VEC * step * vectors + vector, vectors);
    }
    UNROLLED(r, 4) if (y + r < out.height) {
        vec value = apply(layer.activation, sums[r]);
        if (residual.span) value += load(arena + pixel_at(residual, image, y + r, x) + VEC * vector);
        store(arena + pixel_at(out, image, y + r, x) + VEC * vector, value);
    }
}
