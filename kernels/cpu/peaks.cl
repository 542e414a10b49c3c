// The two limits that the other kernels are measured against. Each work-item has `count` vectors of `values`.
//
// VEC  see common/tensor.cl

#include "common/tensor.cl"

// 12 * count multiply-adds of vectors, in registers.
kernel __attribute__((reqd_work_group_size(1, 1, 1))) void multiply_add(global vec *values, int count) {
    values += get_global_id(0) * count;
    vec sums[12];
    vec factor = values[12];
    vec term = values[13];
    UNROLLED(j, 12) sums[j] = values[j];
    for (int i = 0; i < count; i++) UNROLLED(j, 12) sums[j] = sums[j] * factor + term;
    UNROLLED(j, 12) values[j] = sums[j];
}

kernel __attribute__((reqd_work_group_size(1, 1, 1))) void read_memory(global vec *values, int count) {
    values += get_global_id(0) * count;
    vec even = 0.0f;
    vec odd = 0.0f;
    for (int i = 0; i + 1 < count; i += 2) {
        even += values[i];
        odd += values[i + 1];
    }
    values[0] = even + odd;
}
