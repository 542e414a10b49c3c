// Layers that pick values out of their input.

#include "common/tensor.cl"
#include "common/grid.cl"

// table is [pixel][channel], and holds places relative to the input's first element.
COMMON_KERNEL gather(ARENA, Tensor in, Tensor out, global const int *table) {
    FOR_EACH_ELEMENT(out) {
        stored value = 0;
        if (c < out.channels) value = arena[pixel_at(in, image, 0, 0) + table[(y * out.width + x) * out.channels + c]];
        arena[pixel_at(out, image, y, x) + c] = value;
    }
}

COMMON_KERNEL channel_max(ARENA, Tensor in, Tensor out) {
    FOR_EACH_ELEMENT(out) {
        float best = -FLT_MAX;
        for (int k = c; k < in.channels; k += out.channels)
            best = fmax(best, load1(arena + pixel_at(in, image, y, x) + k));
        store1(arena + pixel_at(out, image, y, x) + c, c < out.channels ? best : 0.0f);
    }
}
