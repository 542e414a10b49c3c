// Adds a split-K convolution's partials, and runs its epilogue. The order is fixed, so every run gives the same result.
// A work-item takes four filters of one pixel, or of four pixels if they are pooled.

#include "common/tensor.cl"
#include "common/grid.cl"
#include "common/activations.cl"
#include "gpu/epilogue.cl"

COMMON_KERNEL splitk_reduce(global stored *arena, global const vec *restrict splitk_partials,
                            global const vec *restrict bias, Epilogue epilogue, int splits) {
    uint vectors = epilogue.filters / 4;
    uint vector = (uint)get_global_id(0) % vectors;
    uint count = epilogue.pooled.span ? 4 : 1;
    uint first = (uint)get_global_id(0) / vectors * count;
    if (first >= epilogue.pixels) return;
    vec largest = -FLT_MAX;
    for (uint pixel = first; pixel < first + count; pixel++) {
        vec sum = 0.0f;
        _Pragma("unroll 4") for (int split = 0; split < splits; split++)
            sum += splitk_partials[(split * epilogue.pixels + pixel) * vectors + vector];
        sum += bias[vector];
        Coord at = COORD_OF(epilogue, pixel);
        RUN_EPILOGUE(arena, epilogue, at, 4 * vector, sum);
        largest = fmax(largest, sum);
    }
    Coord corner = COORD_OF(epilogue, first);
    WRITE_POOLED(arena, epilogue, corner, 4 * vector, largest);
}
