// Finishes a split-K convolution. The splits are added in order, so every run gives the same result.
// A work-item takes four filters of one pixel, or of four pixels if they are pooled.

#include "common/tensor.cl"
#include "common/grid.cl"
#include "common/activations.cl"
#include "gpu/result.cl"

SIMPLE_KERNEL sum_splits(global stored *arena, global const vec *restrict partial, global const vec *restrict bias,
                         Result result, int splits) {
    uint vectors = result.filters / 4, vector = (uint)get_global_id(0) % vectors, count = result.pooled.span ? 4 : 1;
    uint first = (uint)get_global_id(0) / vectors * count;
    if (first >= result.pixels) return;
    vec largest = -FLT_MAX;
    for (uint pixel = first; pixel < first + count; pixel++) {
        vec sum = 0.0f;
        _Pragma("unroll 4") for (int split = 0; split < splits; split++)
            sum += partial[(split * result.pixels + pixel) * vectors + vector];
        largest = fmax(largest, write_result(arena, result, place_of(result, pixel), 4 * vector, sum + bias[vector]));
    }
    write_pooled(arena, result, place_of(result, first), 4 * vector, largest);
}
