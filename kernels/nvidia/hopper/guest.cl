// The GEMM's warpgroups as the work-group of a guest.

#define GROUP_SIZE 256
#define sync_group() asm volatile("barrier.sync 1, 256;" ::: "memory")
#include "nvidia/guests.cl"

// The slot is full once the job's inputs are ready.
INLINE void guest_job(local SharedMemory *shared, uint slots, global ushort *arena, global uchar *memory,
                      local const Job *job, uint used) {
    mbarrier_wait(shared->full + used % SLOTS, used / SLOTS);
    run_guest(0, job, (local float4 *)(size_t)(slots + used % SLOTS * SLOT_BYTES), arena, memory);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");  // a bulk copy writes there next
    warp_arrive(shared->empty + used % SLOTS);
}
