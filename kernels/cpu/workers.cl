// The kernel that runs a list of tasks in order, each made of items that are independent. It calls run_item().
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

// A worker leaves after waiting for a millisecond or two: cores are scarce, and the one it waits for can go on alone.
#if defined(__x86_64__)
#define MAX_SPINS (1 << 16)
#define SPIN_PAUSE() __builtin_ia32_pause()
#else
#define MAX_SPINS (1 << 22)
#define SPIN_PAUSE()
#endif

// Orders ordinary memory around the counters. x86 does so anyway, and PoCL's mem_fence is empty.
#if defined(__aarch64__)
#define FENCE() __sync_synchronize()
#else
#define FENCE() mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif

NOINLINE void work(const Memory *memory, global const Task *tasks, int count, volatile global int *counters, int stride,
                   int worker, int workers) {
    ROLLED(index, count) {
        Task task = tasks[index];
        int items = task.kind == WINOGRAD_GEMM ? task.items : task.items * memory->images;
        int finished = 0;
        volatile global int *done = counters + stride + index;
        for (int i = 0; i < workers && *done + finished < items; i++) {
            int owner = (worker + i) % workers;
            int start = part_start(items, owner, workers);
            int length = part_start(items, owner + 1, workers) - start;
            volatile global int *taken = counters + (2 + owner) * stride + index;
            for (int next; *taken < length && (next = atomic_inc(taken)) < length; finished++)
                run_item(memory, task, start + next);
        }
        FENCE();
        if (finished) atomic_add(done, finished);
        for (int waited = 0; *done < items; waited++) {
            if (waited == MAX_SPINS) return;
            SPIN_PAUSE();
        }
        FENCE();
    }
}

kernel __attribute__((reqd_work_group_size(1, 1, 1))) void run_tasks(
    global float *arena, global const float *data, global float *scratch, volatile global int *counters, int stride,
    int tasks, int count, int shared_size, int own_size) {
    int workers = get_global_size(0);
    int images = get_global_size(1);
    int worker = atomic_inc(counters);
    if (worker == workers * images - 1) atomic_xchg(counters, 0);
    if (worker < workers) {
        global float *own = scratch + shared_size + (size_t)worker * own_size;
        Memory memory = {arena, data, scratch, own, own + own_size, images};
        work(&memory, (global const Task *)(data + tasks), count, counters, stride, worker, workers);
        FENCE();
        if (atomic_inc(counters + 1) == workers - 1) {
            atomic_xchg(counters + 1, 0);
            ROLLED(i, (1 + workers) * stride) counters[stride + i] = 0;
        }
    }
}
