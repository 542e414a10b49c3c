// The FPGA pipeline: single-work-item kernels that run at the same time, launched together once for each pass.
//
//   memory -> mem_read -(windows)-> conv -(sums)-> max_pool -(results)-> mem_write -> memory
//
// Feature maps are NHWC, in one arena. Filters go in groups of LANE_NUM; each group sweeps the whole map, row by row.
// Every shape is an argument, and the host must make the kernels' counts agree, or a channel waits for ever.
//
// INTERFACE      the version of the kernels' arguments and layouts
// INT8           1 for int8 values with int32 sums, 0 for float
// VEC_SIZE       input channels in each cycle: a power of two
// LANE_NUM       filters in each cycle
// WORD_SIZE      channels that mem_write stores in each cycle: it divides VEC_SIZE and LANE_NUM
// LOAD_SIZE      weights that conv loads in each cycle: it divides VEC_SIZE * LANE_NUM
// MAX_STEPS      vectors in the largest window
// MAX_WIDTH      pixels in a line buffer of the pool
// MIN_WIDTH      the fewest pixels that the pool is asked to sweep in a row
// TABLE_BANKS    LANE_NUM rounded up to a power of two, or 0 for a circuit without tables
// CHANNEL_DEPTH  of each channel

#pragma OPENCL EXTENSION cl_intel_channels : enable

#define TASK __kernel __attribute__((max_global_work_dim(0))) void
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define VALUES(count) struct __attribute__((aligned((count) * sizeof(value)))) { value at[count]; }

#if INT8
typedef char value;
#define LOWEST (-128)
#else
typedef float value;
#define LOWEST (-INFINITY)
#endif

typedef VALUES(VEC_SIZE) Vec;                  // consecutive input channels of one pixel
typedef struct { value at[LANE_NUM]; } Lanes;  // consecutive output channels of one pixel

channel Vec windows __attribute__((depth(CHANNEL_DEPTH)));
channel Lanes sums __attribute__((depth(CHANNEL_DEPTH)));
channel Lanes results __attribute__((depth(CHANNEL_DEPTH)));

#include "fpga/read.cl"
#include "fpga/conv.cl"
#include "fpga/pool.cl"
#include "fpga/write.cl"
#include "fpga/gather.cl"

// Lets the host check that a binary is the design it expects, before anything waits on a channel.
TASK identify(__global int *restrict design) {
    const int values[] = {INTERFACE, INT8, VEC_SIZE, LANE_NUM, MAX_STEPS, MAX_WIDTH};
    for (int i = 0; i < 6; i++) design[i] = values[i];
}
