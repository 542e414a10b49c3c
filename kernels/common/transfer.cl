// Between the arena and the float NCHW arrays of the Python interface.

#include "common/tensor.cl"
#include "common/grid.cl"

SIMPLE_KERNEL from_planes(global stored *arena, Tensor out, global const float *planes) {
    size_t pixels = out.height * out.width;
    FOR_EACH(out, out.span, 4) {
        global const float *from = planes + ((size_t)image * out.channels + c) * pixels + y * out.width + x;
        UNROLLED(i, 4) store1(arena + pixel_at(out, image, y, x) + c + i, c + i < out.channels ? from[i * pixels] : 0.0f);
    }
}

SIMPLE_KERNEL to_planes(global const stored *arena, Tensor in, global float *planes) {
    size_t pixels = in.height * in.width;
    FOR_EACH(in, in.span, 4) {
        global float *to = planes + ((size_t)image * in.channels + c) * pixels + y * in.width + x;
        UNROLLED(i, 4) if (c + i < in.channels) to[i * pixels] = load1(arena + pixel_at(in, image, y, x) + c + i);
    }
}
