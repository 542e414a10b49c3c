// A convolution with separate weights for each output pixel. A team makes one vector of filters for several images,
// which share the weights that it loads. They are [pixel][vector][tap][channel][VEC], and the biases [pixel][filter].
//
// IMAGES  that share a team. The batch is a multiple of it

#include "common/tensor.cl"
#include "common/grid.cl"
#include "common/team.cl"

COMMON_KERNEL local_conv(global stored *arena, Tensor in, Tensor out, Window window, global const vec *weights,
                         global const vec *bias, int team_size) {
    local vec sums[GROUP_SIZE];
    int vectors = out.span / VEC;
    Team team = team_of(team_size, out.height * out.width * vectors);
    int image = get_global_id(1) * IMAGES;
    int x = team.task / vectors % out.width;
    int y = team.task / vectors / out.width;
    vec parts[IMAGES];
    UNROLLED(i, IMAGES) parts[i] = 0.0f;
    for (int tap = 0; y < out.height && tap < window.height * window.width; tap++) {
        int row = y * window.stride_y - window.top + tap / window.width;
        int column = x * window.stride_x - window.left + tap % window.width;
        if (!contains(in, row, column)) continue;
        global const vec *w = weights + ((size_t)team.task * window.height * window.width + tap) * in.channels;
        global const stored *pixel = arena + pixel_at(in, image, row, column);
        for (int k = team.member; k < in.channels; k += team.size)
            UNROLLED(i, IMAGES) parts[i] += load1(pixel + (uint)i * in.image_stride + k) * w[k];
    }
    UNROLLED(i, IMAGES) {
        sums[get_local_id(0)] = parts[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (y < out.height && team.member == 0) {
            vec sum = bias[team.task];
            for (int member = 0; member < team.size; member++) sum += sums[team.first + member];
            store(arena + pixel_at(out, image + i, y, x) + team.task % vectors * VEC, sum);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
