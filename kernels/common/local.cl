// A convolution with separate weights for each output pixel.
// Weights are [pixel][filter][tap][channel], and biases [pixel][filter].

#include "common/tensor.cl"
#include "common/grid.cl"

COMMON_KERNEL local_conv(global stored *arena, Tensor in, Tensor out, Window window, global const float *weights,
                         global const float *bias) {
    FOR_EACH_ELEMENT(out) {
        float sum = 0.0f;
        if (c < out.channels) {
            int filter = (y * out.width + x) * out.channels + c;
            global const float *w = weights + (size_t)filter * window.height * window.width * in.channels;
            for (int i = 0; i < window.height; i++)
                for (int j = 0; j < window.width; j++, w += in.channels) {
                    int row = y * window.stride_y - window.top + i;
                    int column = x * window.stride_x - window.left + j;
                    if (!contains(in, row, column)) continue;
                    global const stored *pixel = arena + pixel_at(in, image, row, column);
                    for (int k = 0; k < in.channels; k++) sum += load1(pixel + k) * w[k];
                }
            sum += bias[filter];
        }
        store1(arena + pixel_at(out, image, y, x) + c, sum);
    }
}
