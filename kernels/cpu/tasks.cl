// The cpu backend's one kernel. It runs a list of tasks in order, each made of items that are independent.
//
// The grid is (workers, images). Of its work-items, the first to arrive become workers, and the rest leave. A worker
// takes its own run of a task's items, so that it keeps to one part of the image from layer to layer, then helps with
// the others' runs, and then waits for the items that are still under way. Only an item that a running worker has taken
// is ever waited for, so the kernel ends however the driver schedules it, even with one work-item after another.
//
// `counters` is [2 + workers][stride], and all zero between launches:
//
//   row 0      work-items that have arrived, and workers that have left
//   row 1      for each task, the items that are done
//   row 2 + w  for each task, the items that are taken from worker w's run
//
// VEC, PANEL, CHUNK  see common/tensor.cl and multiply.cl
// INTEL_RUNTIME      1 on Intel's CPU runtime, whose compiler does not say which CPU it is for

#include "common/tensor.cl"
#include "cpu/task.cl"
#include "cpu/multiply.cl"
#include "cpu/curves.cl"
#include "cpu/result.cl"
#include "cpu/direct.cl"
#include "cpu/forms.cl"
#include "cpu/winograd.cl"
#include "cpu/depthwise.cl"
#include "cpu/pool.cl"

enum { DIRECT, WINOGRAD_BLOCKS, WINOGRAD_INPUT, WINOGRAD_PRODUCT, WINOGRAD_OUTPUT, DEPTHWISE, POOL };

typedef struct {
    int kind, settings;
    int items;  // for each image, except that WINOGRAD_PRODUCT covers the batch at once
} Task;

// A worker leaves after waiting for a millisecond or two: cores are scarce, and the one it waits for can go on alone.
#if defined(__x86_64__)
#define PATIENCE (1 << 16)
#define RELAX() __builtin_ia32_pause()
#else
#define PATIENCE (1 << 22)
#define RELAX()
#endif

// Orders ordinary memory around the counters. x86 does so anyway, and PoCL's mem_fence is empty.
#if defined(__aarch64__)
#define FENCE() __sync_synchronize()
#else
#define FENCE() mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif

INLINE void run_item(const Memory *memory, Task task, int item) {
    global const void *settings = memory->data + task.settings;
    switch (task.kind) {
        case DIRECT: convolve_directly(memory, settings, item); break;
        case WINOGRAD_BLOCKS: convolve_block(memory, settings, item); break;
        case WINOGRAD_INPUT: transform_shared(memory, settings, item); break;
        case WINOGRAD_PRODUCT: multiply_shared(memory, settings, item); break;
        case WINOGRAD_OUTPUT: restore_shared(memory, settings, item); break;
        case DEPTHWISE: convolve_depthwise(memory, settings, item); break;
        case POOL: pool_line(memory, settings, item); break;
    }
}

OUTLINE void work(const Memory *memory, global const Task *tasks, int count, volatile global int *counters, int stride,
                  int worker, int workers) {
    ROLLED(index, count) {
        Task task = tasks[index];
        int items = task.kind == WINOGRAD_PRODUCT ? task.items : task.items * memory->images, finished = 0;
        volatile global int *done = counters + stride + index;
        for (int i = 0; i < workers && *done + finished < items; i++) {
            int owner = (worker + i) % workers, start = share(items, owner, workers);
            int length = share(items, owner + 1, workers) - start;
            volatile global int *taken = counters + (2 + owner) * stride + index;
            for (int next; *taken < length && (next = atomic_inc(taken)) < length; finished++)
                run_item(memory, task, start + next);
        }
        FENCE();
        if (finished) atomic_add(done, finished);
        for (int waited = 0; *done < items; waited++) {
            if (waited == PATIENCE) return;
            RELAX();
        }
        FENCE();
    }
}

kernel __attribute__((reqd_work_group_size(1, 1, 1))) void run_tasks(
    global float *arena, global const float *data, global float *scratch, volatile global int *counters, int stride,
    int tasks, int count, int shared_size, int own_size) {
    int workers = get_global_size(0), images = get_global_size(1), worker = atomic_inc(counters);
    if (worker == workers * images - 1) atomic_xchg(counters, 0);
    if (worker < workers) {
        Memory memory = {arena, data, scratch, scratch + shared_size + (size_t)worker * own_size, images};
        work(&memory, (global const Task *)(data + tasks), count, counters, stride, worker, workers);
        FENCE();
        if (atomic_inc(counters + 1) == workers - 1) {
            atomic_xchg(counters + 1, 0);
            ROLLED(i, (1 + workers) * stride) counters[stride + i] = 0;
        }
    }
}
