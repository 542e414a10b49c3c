// What the parts of the pipeline share: rings of jobs and of slots, and the mbarriers that guard them.

#define SLOTS 4
#define SLOT_BYTES 50176
#define JOBS 4
#define STAGE_WORDS (sizeof(Stage) / 4)
#define ADDRESS(pointer) ((uint)(size_t)(pointer))

typedef struct {
    float4 bias[JOBS][64];
    ulong full[SLOTS], empty[SLOTS];
    ulong announced[JOBS], ready[JOBS], done[JOBS], vacated[JOBS];
    ulong next_wanted;
    Job jobs[JOBS];
} SharedMemory;

INLINE uint step_depth(local const Stage *s) { return s->patches ? 9 * 16 : 64; }

INLINE void mbarrier_init(local ulong *mbarrier, uint arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(ADDRESS(mbarrier)), "r"(arrivals) : "memory");
}

// It has no branch, after which the assembler would not know the warp to be together.
INLINE void mbarrier_arrive(local ulong *mbarrier, bool wanted) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared.b64 _, [%0]; }"
                 :: "r"(ADDRESS(mbarrier)), "r"((uint)wanted) : "memory");
}

// Waits for the mbarrier's completion number `round`, from 0. Round -1 counts as complete.
INLINE void mbarrier_wait(local ulong *mbarrier, uint round) {
    asm volatile("{ .reg .pred p; .reg .u32 n;\n mov.u32 n, 0;\n"
                 "AGAIN: mbarrier.try_wait.parity.shared.b64 p, [%0], %1;\n @p bra DONE;\n"
                 "add.u32 n, n, 1; setp.lt.u32 p, n, %2;\n @p bra AGAIN;\n trap;\n DONE: }"
                 :: "r"(ADDRESS(mbarrier)), "r"(round & 1), "n"(8 * MAX_SPINS) : "memory");
}

INLINE bool mbarrier_test(local ulong *mbarrier, uint round) {
    uint complete;
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(complete) : "r"(ADDRESS(mbarrier)), "r"(round & 1) : "memory");
    return complete;
}

INLINE void sync_warp(void) { asm volatile("bar.warp.sync -1;" ::: "memory"); }

INLINE void warp_arrive(local ulong *mbarrier) {
    sync_warp();
    mbarrier_arrive(mbarrier, get_local_id(0) % 32 == 0);
}

INLINE local const Job *await_job(local SharedMemory *shared, uint n) {
    mbarrier_wait(shared->announced + n % JOBS, n / JOBS);
    return shared->jobs + n % JOBS;
}

// Counts this thread in as having filled a slot, which a guest needs only to be free.
INLINE void pass_slot(local SharedMemory *shared, uint used) {
    mbarrier_wait(shared->empty + used % SLOTS, used / SLOTS - 1);
    mbarrier_arrive(shared->full + used % SLOTS, true);
}

// For the warpgroup that loads pixels: waits until the slot is free. Once the steps that are `left` fit three
// slots, it asks for the next job.
INLINE void claim_slot(local SharedMemory *shared, uint used, uint left, uint per_slot, bool *asked, uint t) {
    bool due = left <= 3 * per_slot;
    mbarrier_arrive(&shared->next_wanted, due & !*asked & t == 0);
    *asked = due;
    mbarrier_wait(shared->empty + used % SLOTS, used / SLOTS - 1);
}

// A step of patches takes a quarter of each cache line. The hint brings the rest from DRAM with it, for the next steps.
INLINE void copy_or_zero(uint to, global const ushort *from, uint outside) {
    asm volatile("{ .reg .pred outside; setp.ne.u32 outside, %2, 0;"
                 " cp.async.cg.shared.global.L2::128B [%0], [%1], 16, outside; }"
                 :: "r"(to), "l"(from), "r"(outside) : "memory");
}

INLINE void arrive_after_copies(local ulong *mbarrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" :: "r"(ADDRESS(mbarrier)) : "memory");
}
