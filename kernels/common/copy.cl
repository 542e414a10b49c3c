// out = activate(scale * in + shift), with each pixel repeated to the output's size. VEC is 1 for unaligned tensors.

#include "common/tensor.cl"
#include "common/grid.cl"
#include "common/activations.cl"

COMMON_KERNEL copy(ARENA, Tensor in, Tensor out, float scale, float shift, float slope) {
    int repeat = out.height / in.height;
    FOR_EACH_VECTOR(out) {
        vec value = c < in.channels ? load(arena + pixel_at(in, image, y / repeat, x / repeat) + c) : (vec)0.0f;
        store(arena + pixel_at(out, image, y, x) + c, activate(scale * value + shift, slope));
    }
}
