// The program for int8: its kinds of task, and the kernel of workers.cl that runs them. Every result is that of
// yolocl/quantization/reference.py, bit for bit.
//
// VEC            32-bit lanes in a register
// PANEL          vectors of filters that are summed at once
// PACK           values in a word of direct convolution's operands: 4 bytes, or 2 shorts
// PAIRS          1 if, with shorts, a layer whose weights allow it may still have bytes: see dot4()
// OFFSET         128 if bytes are unsigned on the input's side, and otherwise 0
// TILES          1 for AMX
// WINOGRAD       1 to include Winograd convolution
// INSTRUCTIONS   see instructions.cl
// INTEL_RUNTIME  1 on Intel's CPU runtime

#include "common/tensor.cl"
#include "cpu/task.cl"
#include "cpu/int8/bytes.cl"
#include "cpu/int8/instructions.cl"
#include "cpu/int8/gemm.cl"
#include "cpu/int8/tiles.cl"
#include "cpu/int8/epilogue.cl"
#include "cpu/bands.cl"
#include "cpu/int8/direct.cl"
#include "cpu/int8/depthwise.cl"
#include "cpu/int8/moves.cl"
#if WINOGRAD
#include "cpu/winograd_schedules.cl"
#include "cpu/int8/winograd.cl"
#endif

INLINE void run_item(const Memory *memory, Task task, int item) {
    global const void *args = memory->data + task.args;
    switch (task.kind) {
        case DIRECT:
            convolve_direct(memory, args, item);
            break;
        case DEPTHWISE:
            convolve_depthwise(memory, args, item);
            break;
        case QUANTIZE:
            quantize_line(memory, args, item);
            break;
        case DEQUANTIZE:
            dequantize_line(memory, args, item);
            break;
        case POOL:
            pool_line(memory, args, item);
            break;
        case COPY:
            copy_line(memory, args, item);
            break;
        case GATHER:
            gather_line(memory, args, item);
            break;
#if WINOGRAD
        default:
            run_winograd_item(memory, task.kind, args, item);
#endif
    }
}

#include "cpu/workers.cl"
