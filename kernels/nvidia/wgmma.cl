// A run of convolutions on Hopper's tensor cores, in one launch with one work-group on each multiprocessor.
//
// The group is a pipeline whose parts meet only at mbarriers, so one job's loads overlap the previous job's end:
//
//   warp 0         draws tickets, announces jobs in a ring, and waits for their inputs
//   warp 1         copies weights into a ring of slots. They depend on nothing, so they are early
//   warp 2         publishes finished jobs
//   warps 4 to 7   gather pixels into the slots
//   warps 8 to 15  multiply and write, as two warpgroups: one below the other, or side by side in a tile of 64 pixels
//
// A slot holds `steps_per_slot` steps: first their weights, then their pixels. A step has a row of 128 bytes for each
// filter or pixel, in wgmma's 128-byte swizzle. Weights are stored as [filter tile][step], already in that form.
//
// OpenCL's compiler targets sm_90, so sm_90a's lines pass through it as `//W` comments, which the host then uncovers.
//
// SHAPES    EACH(number, blocks of 64 pixels, filters) for each shape of a warpgroup's sums that is in use
// WGMMA_n   the instruction for n filters, with its list of registers

#define STAGE_SPACE local
#include "nvidia/ptx.cl"
#include "nvidia/stage.cl"
#include "nvidia/result.cl"
#include "nvidia/tickets.cl"

#define SLOTS 4
#define SLOT_BYTES 49152
#define JOBS 4
#define STAGE_WORDS (sizeof(Stage) / 4)
#define ADDRESS(pointer) ((uint)(size_t)(pointer))

typedef struct {
    float4 bias[JOBS][64];
    ulong filled[SLOTS], emptied[SLOTS];
    ulong announced[JOBS], ready[JOBS], done[JOBS], vacated[JOBS];
    ulong next_wanted;
    Job jobs[JOBS];
} Shared;

INLINE void prepare(local ulong *mbarrier, uint arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(ADDRESS(mbarrier)), "r"(arrivals) : "memory");
}

INLINE void arrive(local ulong *mbarrier) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(ADDRESS(mbarrier)) : "memory");
}

// Waits for the mbarrier's completion number `round`, from 0. Round -1 counts as complete.
INLINE void await(local ulong *mbarrier, uint round) {
    asm volatile("{ .reg .pred p; .reg .u32 n;\n mov.u32 n, 0;\n"
                 "AGAIN: mbarrier.try_wait.parity.shared.b64 p, [%0], %1;\n @p bra DONE;\n"
                 "add.u32 n, n, 1; setp.lt.u32 p, n, %2;\n @p bra AGAIN;\n trap;\n DONE: }"
                 :: "r"(ADDRESS(mbarrier)), "r"(round & 1), "n"(8 * PATIENCE) : "memory");
}

INLINE void join_warp(void) { asm volatile("bar.warp.sync -1;" ::: "memory"); }

INLINE void arrive_as_warp(local ulong *mbarrier) {
    join_warp();
    if (get_local_id(0) % 32 == 0) arrive(mbarrier);
}

INLINE local const Job *await_job(local Shared *shared, uint n) {
    await(shared->announced + n % JOBS, n / JOBS);
    return shared->jobs + n % JOBS;
}

INLINE global const uint4 *weights_of(global const uint4 *constants, local const Job *job) {
    local const Stage *s = &job->stage;
    return constants + s->weights + (job->filter_tile * s->steps + job->first_step) * s->tile_filters * 8;
}

INLINE void schedule_jobs(local Shared *shared, Schedule plan, uint lane) {
    uint stage = 0, first = 0, next = 0, low_word = 0, high_word = 0;  // the current stage, and its jobs
    for (uint n = 0;; n++) {
        uint ticket = from_lane(0, lane == 0 ? draw_ticket(plan) : 0, 0), turn = ticket >= tickets_in_a_launch(plan);
        ticket -= turn * tickets_in_a_launch(plan);
        if (ticket == plan.jobs) clear_other_counts(plan, turn, lane, 32);
        if (ticket >= next && ticket < plan.jobs) {
            for (uint passed = 31; passed == 31; stage += passed) {  // the lanes look at 32 stages at once
                uint start = first_jobs(plan)[stage + lane], begun;
                asm volatile("{ .reg .pred p; setp.le.u32 p, %1, %2; vote.sync.ballot.b32 %0, p, -1; }"
                             : "=r"(begun) : "r"(start), "r"(ticket));
                passed = popcount(begun) - 1;
                first = from_lane(0, start, passed), next = from_lane(0, start, passed + 1);
            }
            global const uint *words = (global const uint *)(plan.stages + stage);
            low_word = words[lane], high_word = words[min(lane + 32, (uint)STAGE_WORDS - 1)];
        }
        local Job *job = shared->jobs + n % JOBS;
        await(shared->vacated + n % JOBS, n / JOBS - 1);
        ((local uint *)job)[lane] = low_word;
        if (lane + 32 < STAGE_WORDS) ((local uint *)job)[lane + 32] = high_word;
        join_warp();
        if (lane == 0 && (job->running = ticket < plan.jobs)) describe_job(job, plan, turn, stage, ticket - first);
        arrive_as_warp(shared->announced + n % JOBS);
        if (ticket >= plan.jobs) return;
        await_inputs(job, plan, lane, 32);
        arrive_as_warp(shared->ready + n % JOBS);
        await(&shared->next_wanted, n);  // a ticket drawn too early would keep a job from an idle multiprocessor
    }
}

INLINE void copy_bulk(uint to, global const uint4 *from, uint bytes, local ulong *mbarrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :: "r"(to), "l"(from), "r"(bytes), "r"(ADDRESS(mbarrier)) : "memory");
}

INLINE void load_weights(local Shared *shared, uint slots, global const uint4 *constants) {
    local const Job *job;
    for (uint n = 0, used = 0; (job = await_job(shared, n))->running; n++) {
        local const Stage *s = &job->stage;
        global const uint4 *weights = weights_of(constants, job);
        uint step_bytes = s->tile_filters * 128, bias_bytes = s->tile_filters * 4, per_slot = s->steps_per_slot;
        int left = job->last_step - job->first_step;
        if (job->pixel == 0)  // the first tile to need them brings them all from DRAM
            asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(weights), "r"(left * step_bytes) : "memory");
        for (; left > 0; left -= per_slot, used++, bias_bytes = 0) {
            uint slot = used % SLOTS, bytes = min((uint)left, per_slot) * step_bytes;
            await(shared->emptied + slot, used / SLOTS - 1);
            asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                         :: "r"(ADDRESS(shared->filled + slot)), "r"(bytes + bias_bytes) : "memory");
            if (bias_bytes) {
                global const uint4 *bias = constants + s->bias + job->filter_tile * s->tile_filters / 4;
                copy_bulk(ADDRESS(shared->bias[n % JOBS]), bias, bias_bytes, shared->filled + slot);
            }
            copy_bulk(slots + slot * SLOT_BYTES, weights, bytes, shared->filled + slot);
            weights += bytes / 16;
        }
    }
}

INLINE void publish_jobs(local Shared *shared, Schedule plan, uint lane) {
    local const Job *job;
    for (uint n = 0; (job = await_job(shared, n))->running; n++) {
        uint2 images = images_of(job);
        await(shared->done + n % JOBS, n / JOBS);
        publish(job, images, plan, lane, 32);
        arrive_as_warp(shared->vacated + n % JOBS);
    }
}

// A thread copies chunk t % 8 of row t / 8 in every sixteen rows. For padding, the copy writes zeros.
// `rows` is a constant: a copy that is merely switched off takes nearly as long to issue as a real one.
INLINE void gather(local Shared *shared, uint slots, global const ushort *arena, uint n, uint *used, uint t, int rows) {
    local const Job *job = shared->jobs + n % JOBS;
    local const Stage *s = &job->stage;
    uint row = t / 8, per_slot = s->steps_per_slot, step = job->first_step, last = job->last_step;
    uint2 windows[16];
    UNROLLED(part, 2) if (8 * part < rows) {  // the eight threads of a row share the work on windows
        uint2 mine = locate_window(s, job->pixel + 16 * (8 * part + t % 8) + row % 8 * 2 + row / 8, job->pixels);
        UNROLLED(i, 8) if (i < rows)
            windows[8 * part + i] = (uint2)(from_lane(0, mine.x, (t & 24) + i), from_lane(0, mine.y, (t & 24) + i));
    }
    // The four rows of a warp share the work on chunks: each locates those of one step in four.
    uint2 chunks = locate_chunk(s, 8 * step + t % 32);
    uint located = 0, place = slots + (per_slot * s->tile_filters + row) * 128 + (t % 8 ^ row % 8) * 16;
    await(shared->ready + n % JOBS, n / JOBS);
    for (bool asked = false; step < last; ++*used) {
        uint slot = *used % SLOTS, to = place + slot * SLOT_BYTES;
        if (!asked && (asked = step + 3 * per_slot >= last) && t == 0) arrive(&shared->next_wanted);
        await(shared->emptied + slot, *used / SLOTS - 1);
        _Pragma("unroll 1") for (uint end = min(step + per_slot, last); step < end; step++, to += rows * 2048) {
            if (located == 32) chunks = locate_chunk(s, 8 * step + t % 32), located = 0;
            uint2 chunk = (uint2)(from_lane(0, chunks.x, located + t % 8), from_lane(0, chunks.y, located + t % 8));
            located += 8;
            UNROLLED(i, 16) if (i < rows)
                asm volatile("{ .reg .pred outside; setp.ne.u32 outside, %2, 0;"
                             " cp.async.cg.shared.global [%0], [%1], 16, outside; }"
                             :: "r"(to + i * 2048), "l"(arena + (windows[i].x + chunk.x)), "r"(missing_bits(windows[i], chunk))
                             : "memory");
        }
        asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" :: "r"(ADDRESS(shared->filled + slot)) : "memory");
    }
}

INLINE void load_pixels(local Shared *shared, uint slots, global const ushort *arena, uint t) {
    local const Job *job;
    for (uint n = 0, used = 0; (job = await_job(shared, n))->running; n++) {
        if (job->stage.tile_pixels == 64) gather(shared, slots, arena, n, &used, t, 4);
        else if (job->stage.tile_pixels == 128) gather(shared, slots, arena, n, &used, t, 8);
        else gather(shared, slots, arena, n, &used, t, 16);
    }
    await_copies();
}

INLINE ulong matrix_at(uint address) { return 1UL << 62 | 64UL << 32 | address >> 4; }  // swizzled, 8 rows in 1024 bytes

INLINE void wgmma(float *sums, int filters, ulong pixels, ulong weights) {
    if (filters == 32) WGMMA_32(sums, pixels, weights);
    if (filters == 64) WGMMA_64(sums, pixels, weights);
    if (filters >= 128) WGMMA_128(sums, pixels, weights);
    // One instruction for 256 filters would need more registers than a thread of this group starts with.
    if (filters == 256) WGMMA_128((sums + 64), pixels, weights + 1024);
}

// One warp's part of job n. `blocks` and `filters` are constants, so that the sums stay in registers.
INLINE void multiply(local Shared *shared, uint slots, global ushort *arena, global float4 *parked, global uint *arrivals,
                     uint n, uint *used, uint warp, int blocks, int filters) {
    local const Job *job = shared->jobs + n % JOBS;
    local const Stage *s = &job->stage;
    // Taking values from lane 0 shows the assembler that they are uniform, as wgmma's descriptors must be.
    uint tile_pixels = from_lane(0, s->tile_pixels, 0), tile_filters = from_lane(0, s->tile_filters, 0);
    uint per_slot = from_lane(0, s->steps_per_slot, 0), steps = from_lane(0, job->last_step - job->first_step, 0);
    uint row = tile_pixels == 64 ? 0 : warp / 4 * 64 * blocks, column = tile_pixels == 64 ? warp / 4 * filters : 0;
    uint lane = get_local_id(0) % 32;
    int across = filters / 32, count = blocks * across;
    float sums[16 * MOST_FRAGMENTS];

    await(shared->filled + *used % SLOTS, *used / SLOTS);
    local const float4 *bias = shared->bias[n % JOBS] + column / 4 + lane % 4 * 2;
    float share = job->split == 0;
    UNROLLED(f, MOST_FRAGMENTS) if (f < count)
        start_fragment(sums + 16 * f, share * bias[f % across * 8], share * bias[f % across * 8 + 1]);
    EACH_SUM(i, count) asm volatile("" : "+f"(sums[i]));

    _Pragma("unroll 1") for (uint step = 0; step < steps; ++*used) {
        uint slot = slots + *used % SLOTS * SLOT_BYTES;
        ulong weights = matrix_at(slot + column * 128), pixels = matrix_at(slot + (per_slot * tile_filters + row) * 128);
        bool first = step == 0;
        await(shared->filled + *used % SLOTS, *used / SLOTS);
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        uint end = min(step + per_slot, steps);
        _Pragma("unroll 1") do {
            asm volatile("//W wgmma.fence.sync.aligned;\n" ::: "memory");
            UNROLLED(k, 4) UNROLLED(b, 2) if (b < blocks)
                wgmma(sums + b * filters / 2, filters, pixels + b * 512 + k * 2, weights + k * 2);
            // This step stays in flight. The one before is then done, and may have been the last in its slot.
            asm volatile("//W wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;\n" ::: "memory");
            if (!first && lane == 0) arrive(shared->emptied + (*used - 1) % SLOTS);
            first = true, weights += tile_filters * 8, pixels += tile_pixels * 8;
        } while (++step < end);
    }
    asm volatile("//W wgmma.wait_group.sync.aligned 0;\n" ::: "memory");
    EACH_SUM(i, count) asm volatile("" : "+f"(sums[i]));  // no read may move above the wait
    if (lane == 0) arrive(shared->emptied + (*used - 1) % SLOTS);

    uint splits = s->splits.value, pixel = job->pixel + row + warp % 4 * 16;
    if (pixel >= job->pixels) return;
    if (count <= 4 && splits > 1) {
        parked += (job->tile * 8 + warp) * splits * count * 128;
        park_sums(parked, sums, count, job->split);
        join_warp();
        uint before = lane == 0 ? count_up_ordered(arrivals + job->tile * 8 + warp, splits - 1) : 0;
        join_warp();
        if (from_lane(0, before, 0) != splits - 1) return;
        add_parked_sums(parked, sums, count, splits);
    }
    activate_fragments(s, sums, count);
    uint filter = job->filter_tile * tile_filters + column;
    write_fragments(0, arena, s, sums, across < 4 ? across : 4, pixel, job->pixels, filter);
    if (blocks == 2) write_fragments(0, arena, s, sums + filters / 2, across, pixel + 64, job->pixels, filter);
    if (filters == 256) write_fragments(0, arena, s, sums + 64, 4, pixel, job->pixels, filter + 128);
}

kernel __attribute__((reqd_work_group_size(512, 1, 1)))
void run_stages(global uint *state, int images, int jobs, global const Stage *stages, int stage_count, global ushort *arena,
                global const uint4 *constants, global float4 *parked, global uint *arrivals) {
    local Shared shared;
    Schedule plan = {state, stages, stage_count, images, jobs};
    uint slots, t = get_local_id(0), warp = from_lane(0, t / 32, 0);
    asm volatile("//W .shared .align 1024 .b8 slots[%1]; mov.u32 %0, slots;\n" : "=r"(slots) : "n"(SLOTS * SLOT_BYTES));
    if (t < SLOTS) prepare(shared.filled + t, 129), prepare(shared.emptied + t, 8);
    if (t < JOBS) prepare(shared.announced + t, 1), prepare(shared.ready + t, 1);
    if (t < JOBS) prepare(shared.done + t, 8), prepare(shared.vacated + t, 1);
    if (t == 0) prepare(&shared.next_wanted, 1);
    asm volatile("fence.proxy.async;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);

    // Every thread starts with 128 registers. The first two warpgroups hand some of theirs to the sums.
    if (warp < 4) {
        asm volatile("//W setmaxnreg.dec.sync.aligned.u32 40;\n");
        if (warp == 0) schedule_jobs(&shared, plan, t);
        else if (t == 32) load_weights(&shared, slots, constants);
        else if (warp == 2) publish_jobs(&shared, plan, t % 32);
    } else if (warp < 8) {
        asm volatile("//W setmaxnreg.dec.sync.aligned.u32 72;\n");
        load_pixels(&shared, slots, arena, t - 128);
    } else {
        asm volatile("//W setmaxnreg.inc.sync.aligned.u32 200;\n");
        local const Job *job;
        for (uint n = 0, used = 0; from_lane(0, (job = await_job(&shared, n))->running, 0); n++) {
            uint shape = from_lane(0, job->stage.shape, 0);
#define EACH(number, blocks, filters) \
            if (shape == number) multiply(&shared, slots, arena, parked, arrivals, n, &used, warp - 8, blocks, filters);
            SHAPES
            arrive_as_warp(shared.done + n % JOBS);
        }
    }
}
