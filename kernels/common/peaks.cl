// The limits that `bench --profile` holds the other kernels against.

#include "common/tensor.cl"
#include "common/grid.cl"

// 12 * count multiply-adds of vectors for each work-item, in registers.
COMMON_KERNEL multiply_add(global vec *values, int count) {
    vec sums[12];
    vec factor = values[12];
    vec term = values[13];
    UNROLLED(j, 12) sums[j] = values[j] + (float)get_global_id(0);
    for (int i = 0; i < count; i++) UNROLLED(j, 12) sums[j] = sums[j] * factor + term;
    UNROLLED(j, 12) term += sums[j];
    values[14 + get_global_id(0)] = term;
}

// Each work-item reads `count` vectors, which is a multiple of four.
COMMON_KERNEL read_memory(global vec *values, int count) {
    values += get_group_id(0) * GROUP_SIZE * count + get_local_id(0);
    vec sums[4];
    UNROLLED(j, 4) sums[j] = 0.0f;
    for (int i = 0; i < count; i += 4) UNROLLED(j, 4) sums[j] += values[(i + j) * GROUP_SIZE];
    values[0] = sums[0] + sums[1] + sums[2] + sums[3];
}
