// The rate of the tensor cores, for `bench --profile`: each warp makes 8 * count products of 16 x 16 by 16 x 8.

#define GROUP_SIZE 128
#include "nvidia/ptx.cl"

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void tensor_peak(global uint2 *values, int count) {
    DECLARE_WARP(warp);
    uint2 operand = values[0];
    float sums[32];
    float total = 0.0f;
    UNROLLED(j, 32) sums[j] = j;
    for (int i = 0; i < count; i++) UNROLLED(j, 8) mma(warp, sums + 4 * j, operand, operand, operand);
    UNROLLED(j, 32) total += sums[j];
    values[1 + get_global_id(0)].x = total > 0.0f;
}
