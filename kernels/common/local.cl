// A convolution with separate weights for each output pixel. A team makes one value of several images, since
// reading the weights takes most of the time. They are [pixel][filter][tap][channel], and the biases [pixel][filter].
//
// IMAGES  that share a team. The batch is a multiple of it

#include "common/tensor.cl"
#include "common/grid.cl"
#include "common/team.cl"

COMMON_KERNEL local_conv(global stored *arena, Tensor in, Tensor out, Window window, global const float *weights,
                         global const float *bias, int team_size) {
    local float sums[IMAGES][GROUP_SIZE];
    Team team = team_of(team_size, out.height * out.width * out.span);
    int image = get_global_id(1) * IMAGES;
    int c = team.task % out.span;
    int x = team.task / out.span % out.width;
    int y = team.task / out.span / out.width;
    int filter = (y * out.width + x) * out.channels + c;
    bool real = y < out.height && c < out.channels;
    float parts[IMAGES] = {0.0f};
    for (int tap = 0; real && tap < window.height * window.width; tap++) {
        int row = y * window.stride_y - window.top + tap / window.width;
        int column = x * window.stride_x - window.left + tap % window.width;
        if (!contains(in, row, column)) continue;
        global const float *w = weights + ((size_t)filter * window.height * window.width + tap) * in.channels;
        global const stored *pixel = arena + pixel_at(in, image, row, column);
        for (int k = team.member; k < in.channels; k += team.size)
            UNROLLED(i, IMAGES) parts[i] += load1(pixel + (uint)i * in.image_stride + k) * w[k];
    }
    UNROLLED(i, IMAGES) {
        float sum = team_sum(team, sums[i], parts[i]);
        if (y < out.height && team.member == 0)
            store1(arena + pixel_at(out, image + i, y, x) + c, real ? sum + bias[filter] : 0);
    }
}
