// Depthwise convolution. Weights are [tap][span], and one more row of biases.

#include "common/tensor.cl"
#include "common/grid.cl"
#include "common/activations.cl"

COMMON_KERNEL depthwise(global stored *arena, Tensor in, Tensor out, Window window, global const vec *weights,
                        float slope) {
    int vectors = out.span / VEC;
    FOR_EACH_VECTOR(out) {
        global const vec *w = weights + c / VEC;
        vec sum = w[window.height * window.width * vectors];
        for (int i = 0; i < window.height; i++)
            for (int j = 0; j < window.width; j++, w += vectors) {
                int row = y * window.stride_y - window.top + i * window.dilation;
                int column = x * window.stride_x - window.left + j * window.dilation;
                if (contains(in, row, column)) sum += load(arena + pixel_at(in, image, row, column) + c) * *w;
            }
        store(arena + pixel_at(out, image, y, x) + c, activate(sum, slope));
    }
}
