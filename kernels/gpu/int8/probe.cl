// The self-test of a dot product.

#include "gpu/int8/dot.cl"

kernel void try_dot(global int *sums, global const int *a, global const int *b) {
    size_t i = get_global_id(0);
    sums[i] = dot4(sums[i], a[i], b[i]);
}
