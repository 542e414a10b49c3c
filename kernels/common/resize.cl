// Fills the input tensor from an upload of frames. VEC is 4.

#include "common/tensor.cl"
#include "common/grid.cl"
#include "common/frames.cl"

SIMPLE_KERNEL resize(global stored *arena, Tensor out, global const uchar *upload) {
    Frame f = ((global const Frame *)upload)[get_global_id(1)];
    FOR_EACH_PIXEL(out) {
        global stored *to = arena + pixel_at(out, image, y, x);
        store(to, input_from_frame(upload, f, y, x));
        for (int padding = 4; padding < out.span; padding += 4) store(to + padding, (float4)0.0f);
    }
}
