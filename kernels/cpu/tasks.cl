// The program for float32: its kinds of task, and the kernel of workers.cl that runs them.
//
// VEC, PANEL, CHUNK  see common/tensor.cl and gemm.cl
// INTEL_RUNTIME      1 on Intel's CPU runtime, whose compiler does not say which CPU it is for

#include "common/tensor.cl"
#include "cpu/task.cl"
#include "cpu/gemm.cl"
#include "cpu/activations.cl"
#include "cpu/epilogue.cl"
#include "cpu/bands.cl"
#include "cpu/direct.cl"
#include "cpu/winograd_schedules.cl"
#include "cpu/winograd_variants.cl"
#include "cpu/winograd.cl"
#include "cpu/depthwise.cl"
#include "cpu/pool.cl"

INLINE void run_item(const Memory *memory, Task task, int item) {
    global const void *args = memory->data + task.args;
    switch (task.kind) {
        case DIRECT:
            convolve_direct(memory, args, item);
            break;
        case DEPTHWISE:
            convolve_depthwise(memory, args, item);
            break;
        case POOL:
            pool_line(memory, args, item);
            break;
        default:
            run_winograd_item(memory, task.kind, args, item);
    }
}

#include "cpu/workers.cl"
