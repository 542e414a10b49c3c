// A persistent kernel for a run of convolutions on Hopper's tensor cores, with one work-group on each multiprocessor.
//
// The group is a pipeline whose parts meet only at mbarriers, so one job's loads overlap the previous job's end:
//
//   warp 0         draws tickets, announces jobs in a ring, and waits for their inputs
//   warp 1         copies weights into a ring of slots. They depend on nothing, so they are early
//   warp 2         publishes finished jobs
//   warps 4 to 7   load pixels into the slots: by im2col, or as patches
//   warps 8 to 15  do the GEMM and the epilogue, as two warpgroups. They split a tile by pixels, or by filters if it
//                  has only 64 pixels. The smallest tiles are left to one, since both would read all their pixels
//
// A slot holds `steps_per_slot` steps: first their weights, then their pixels. With im2col, a step has a row of 128
// bytes for each filter or pixel, in wgmma's 128-byte swizzle. Weights are stored as [filter tile][step], already in
// the form that the slot has.
//
// A guest's job takes one slot as its local memory, and runs on warps 8 to 15. The others only pass that slot on.
//
// OpenCL's compiler targets sm_90, so sm_90a's lines pass through it as `//W` comments, which the host then uncovers.
// The line that ends in `//X` is removed then. Until that, it spares the assembler the whole kernel.
//
// SHAPES    EACH(number, blocks of 64 pixels, filters) for each shape of a warpgroup's sums that is in use
// WGMMA_n   the instruction for n filters, with its list of registers

#define STAGE_SPACE local
#define PARTIALS_IN_FLIGHT 32
#include "nvidia/ptx.cl"
#include "nvidia/stage.cl"
#include "nvidia/epilogue.cl"
#include "nvidia/tickets.cl"
#include "nvidia/hopper/rings.cl"
#include "nvidia/hopper/control.cl"
#include "nvidia/hopper/patches.cl"
#include "nvidia/hopper/im2col.cl"
#include "nvidia/hopper/gemm.cl"
#include "nvidia/hopper/guest.cl"

kernel __attribute__((reqd_work_group_size(512, 1, 1)))
void run_stages(global uint *state, int images, int jobs, global const Stage *stages, int stage_count,
                global ushort *arena, global const uint4 *constants, global float4 *splitk_partials,
                global uint *arrivals, global uchar *guest_memory) {
    local SharedMemory shared;
    asm volatile("exit; //X\n");
    JobQueue queue = {state, stages, stage_count, images, jobs};
    uint slots;
    uint t = get_local_id(0);
    uint warp = shfl(0, t / 32, 0);
    asm volatile("//W .shared .align 1024 .b8 slots[%1]; mov.u32 %0, slots;\n" : "=r"(slots) : "n"(SLOTS * SLOT_BYTES));
    if (t < SLOTS) {
        mbarrier_init(shared.full + t, 129);
        mbarrier_init(shared.empty + t, 8);
    }
    if (t < JOBS) {
        mbarrier_init(shared.announced + t, 1);
        mbarrier_init(shared.ready + t, 1);
        mbarrier_init(shared.done + t, 8);
        mbarrier_init(shared.vacated + t, 1);
    }
    if (t == 0) mbarrier_init(&shared.next_wanted, 1);
    asm volatile("fence.proxy.async;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);

    // Every thread starts with 128 registers. The first two warpgroups hand some of theirs to the sums.
    if (warp < 4) {
        asm volatile("//W setmaxnreg.dec.sync.aligned.u32 40;\n");
        if (warp == 0) schedule_jobs(&shared, queue, t);
        else if (t == 32) load_weights(&shared, slots, constants);
        else if (warp == 2) publish_jobs(&shared, queue, t % 32);
    } else if (warp < 8) {
        asm volatile("//W setmaxnreg.dec.sync.aligned.u32 72;\n");
        load_pixels(&shared, slots, arena);
    } else {
        asm volatile("//W setmaxnreg.inc.sync.aligned.u32 200;\n");
        local const Job *job;
        for (uint n = 0, used = 0; shfl(0, (job = await_job(&shared, n))->running, 0); n++) {
            uint shape = shfl(0, job->stage.shape, 0);
#define EACH(number, blocks, filters) \
            if (shape == number) \
                gemm_job(&shared, slots, arena, splitk_partials, arrivals, n, &used, warp - 8, blocks, filters);
            if (HAS_GUESTS && shfl(0, job->stage.guest, 0)) {
                guest_job(&shared, slots, arena, guest_memory, job, used++);
            } else {
                SHAPES
            }
            warp_arrive(shared.done + n % JOBS);
        }
    }
}
