// Layers that scale runs of values to a sum of one.

#include "common/tensor.cl"
#include "common/grid.cl"

INLINE uint element_at(Tensor t, int image, int flat) {  // `flat` counts in CHW order, as Darknet does
    int pixels = t.height * t.width;
    return pixel_at(t, image, 0, flat % pixels) + flat / pixels;
}

// A work-item takes one run of the flattened tensor, from bounds[run] to bounds[run + 1].
COMMON_KERNEL softmax(global stored *arena, Tensor in, Tensor out, global const int *bounds, int runs,
                      float temperature) {
    int run = get_global_id(0);
    int image = get_global_id(1);
    if (run >= runs) return;
    int start = bounds[run];
    int stop = bounds[run + 1];
    int pixels = out.height * out.width;
    float largest = -FLT_MAX;
    float sum = 0.0f;
    for (int i = start; i < stop; i++) largest = fmax(largest, load1(arena + element_at(in, image, i)));
    for (int i = start; i < stop; i++) sum += exp((load1(arena + element_at(in, image, i)) - largest) / temperature);
    for (int i = start; i < stop; i++) {
        float value = exp((load1(arena + element_at(in, image, i)) - largest) / temperature) / sum;
        store1(arena + element_at(out, image, i), value);
    }
    if (run == 0)
        for (int i = out.channels * pixels; i < out.span * pixels; i++) arena[element_at(out, image, i)] = 0;
}

// Each pixel's channels, through relu or e^x, over their sum.
COMMON_KERNEL normalize_channels(global stored *arena, Tensor in, Tensor out, int exponential, int below_largest) {
    FOR_EACH_PIXEL(out) {
        global const stored *from = arena + pixel_at(in, image, y, x);
        float largest = -FLT_MAX;
        float sum = 0.0f;
        for (int k = 0; k < in.channels; k++) largest = fmax(largest, load1(from + k));
        // Without `below_largest`, shifting the 1e-4 along with the values gives the same result and cannot overflow.
        float shift = below_largest ? largest : exponential ? fmax(largest, 0.0f) : 0.0f;
        for (int k = 0; k < in.channels; k++)
            sum += exponential ? exp(load1(from + k) - shift) : fmax(load1(from + k), 0.0f);
        sum += below_largest ? 1e-4f : 1e-4f * exp(-shift);
        for (int k = 0; k < out.span; k++) {
            float value = k >= in.channels ? 0.0f
                          : exponential    ? exp(load1(from + k) - shift)
                                           : fmax(load1(from + k), 0.0f);
            store1(arena + pixel_at(out, image, y, x) + k, value / sum);
        }
    }
}
