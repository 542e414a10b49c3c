// A persistent kernel for a run of convolutions, on the tensor cores of sm_75 and later. Several groups share a
// multiprocessor, so that one's waits and epilogue overlap another's GEMM.
//
// Each of the four warps has its own pixels, and loads them straight into registers, one step ahead: a thread takes
// chunks q and q + 4 of its pixels, with q = lane % 4. Weights are shared, and pass through two buffers of local
// memory. They are stored as [filter tile][step][8 filters][half of the step][lane], in the order of mma's operands.
// Turing cannot copy them in the background, so there they wait in registers for a step, as the pixels do.
//
// SHAPES  EACH(number, blocks of 16 pixels, filters) for each shape of a warp's sums that is in use
// WIDEST  the most filters of any of them
// ROOM    the vectors of local memory that guests need

#define STAGE_SPACE local
#define GROUP_SIZE 128
#define sync_group() barrier(CLK_LOCAL_MEM_FENCE)
#include "nvidia/ptx.cl"
#include "nvidia/stage.cl"
#include "nvidia/epilogue.cl"
#include "nvidia/tickets.cl"

typedef struct {
    union {
        uint4 weights[2][WIDEST * 8];
        float4 room[ROOM];
    };
    Job job;
    uint ticket, arrived;
} SharedMemory;

INLINE void fetch_weights(local uint4 *to, uint4 *held, global const uint4 *from, int filters) {
    UNROLLED(i, 8) if (i < filters / 16) {
#if TURING
        held[i] = from[i * GROUP_SIZE + get_local_id(0)];
#else
        copy_async(to + i * GROUP_SIZE + get_local_id(0), from + i * GROUP_SIZE + get_local_id(0));
#endif
    }
}

// After this and a barrier, the fetched weights are in `to`.
INLINE void await_weights(local uint4 *to, const uint4 *held, int filters) {
#if TURING
    UNROLLED(i, 8) if (i < filters / 16) to[i * GROUP_SIZE + get_local_id(0)] = held[i];
#else
    await_copies();
#endif
}

// The lanes share the work on chunks: `chunks` holds those of four steps, of which this is number `ahead`.
INLINE void fetch_pixels(Warp warp, uint4 *to, global const ushort *arena, const uint2 *windows, uint2 chunks,
                         uint ahead, int blocks) {
    UNROLLED(part, 2) {
        uint lane = 8 * ahead + 4 * part + get_local_id(0) % 4;
        uint2 chunk = (uint2)(shfl(warp, chunks.x, lane), shfl(warp, chunks.y, lane));
        UNROLLED(i, 4) if (i < 2 * blocks) {
            bool inside = !missing_bits(windows[i], chunk);
            to[4 * part + i] = inside ? *(global const uint4 *)(arena + (windows[i].x + chunk.x)) : (uint4)0;
        }
    }
}

// `blocks` and `filters` are constants, so that the sums stay in registers.
INLINE void run_job(Warp warp, local SharedMemory *shared, JobQueue queue, global ushort *arena,
                    global const uint4 *constants, global float4 *splitk_partials, global uint *arrivals, int blocks,
                    int filters) {
    local const Job *job = &shared->job;
    local const Stage *s = &job->stage;
    uint t = get_local_id(0);
    uint lane = t % 32;
    uint pixel = job->pixel + t / 32 * 16 * blocks;
    uint splits = s->splits.value;
    int across = filters / 32;
    int count = blocks * across;
    global const uint4 *weights = constants + s->weights + job->filter_tile * s->steps * filters * 8;
    global const float4 *bias = (global const float4 *)constants + s->bias + job->filter_tile * filters / 4
                              + lane % 4 * 2;
    float sums[16 * MAX_FRAGMENTS];
    float bias_factor = job->split == 0;
    uint2 windows[4];
    uint4 now[8], next[8], held[8];

    fetch_weights(shared->weights[job->first_step % 2], held, weights + job->first_step * filters * 8, filters);
    UNROLLED(f, MAX_FRAGMENTS) if (f < count)
        start_fragment(sums + 16 * f, bias_factor * bias[f % across * 8], bias_factor * bias[f % across * 8 + 1]);
    UNROLLED(i, 4) if (i < 2 * blocks)
        windows[i] = locate_window(s, pixel + i / 2 * 16 + lane / 4 * 2 + i % 2, job->pixels);
    uint2 chunks = locate_chunk(s, 8 * job->first_step + lane);
    await_inputs(job, queue, t, GROUP_SIZE, HAS_GUESTS);
    barrier(CLK_GLOBAL_MEM_FENCE);
    fetch_pixels(warp, next, arena, windows, chunks, 0, blocks);

    _Pragma("unroll 1") for (uint step = job->first_step, last = job->last_step, ahead = 1; step < last; step++) {
        UNROLLED(i, 8) if (i % 4 < 2 * blocks) now[i] = next[i];
        if (step + 1 < last) fetch_pixels(warp, next, arena, windows, chunks, ahead, blocks);
        if (++ahead == 4) {
            chunks = locate_chunk(s, 8 * (step + 2) + lane);
            ahead = 0;
        }
        await_weights(shared->weights[step % 2], held, filters);
        // A copy must wait until its buffer is free. A load comes first, or it would be moved past the products.
        if (!TURING) barrier(CLK_LOCAL_MEM_FENCE);
        if (step + 1 < last)
            fetch_weights(shared->weights[(step + 1) % 2], held, weights + (step + 1) * filters * 8, filters);
        if (TURING) barrier(CLK_LOCAL_MEM_FENCE);
        UNROLLED(part, 2) UNROLLED(j, 16) if (j < filters / 8) {
            uint4 w = shared->weights[step % 2][(2 * j + part) * 32 + lane];
            UNROLLED(k, 2) UNROLLED(b, 2) if (b < blocks) {
                uint4 upper = now[4 * part + 2 * b];
                uint4 lower = now[4 * part + 2 * b + 1];
                mma(warp, sums + b * filters / 2 + 4 * j,
                    k ? upper.hi : upper.lo, k ? lower.hi : lower.lo, k ? w.hi : w.lo);
            }
        }
    }

    if (count <= 4 && splits > 1) {
        splitk_partials += (job->tile * 4 + t / 32) * splits * count * 128;
        store_partials(splitk_partials, sums, count, job->split);
        barrier(CLK_GLOBAL_MEM_FENCE);
        if (t == 0) shared->arrived = inc_acq_rel(arrivals + job->tile, splits - 1);
        barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
        if (shared->arrived != splits - 1) return;
        reduce_partials(splitk_partials, sums, count, splits);
    }
    activate_fragments(s, sums, count);
    UNROLLED(b, 2) if (b < blocks) {
        Destination to;
        find_destination(&to, s, pixel + 16 * b, job->pixels, job->filter_tile * filters);
        write_fragments(warp, arena, s, sums + b * filters / 2, across, &to, 0);
    }
}

#include "nvidia/guests.cl"

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
void run_stages(global uint *state, int images, int jobs, global const Stage *stages, int stage_count,
                global ushort *arena, global const uint4 *constants, global float4 *splitk_partials,
                global uint *arrivals, global uchar *guest_memory) {
    local SharedMemory shared;
    DECLARE_WARP(warp);
    JobQueue queue = {state, stages, stage_count, images, jobs};
    uint t = get_local_id(0);
    uint stage = 0;
    while (true) {
        if (t == 0) shared.ticket = draw_ticket(queue);
        barrier(CLK_LOCAL_MEM_FENCE);
        uint turn = shared.ticket >= tickets_in_a_launch(queue);
        uint ticket = shared.ticket - turn * tickets_in_a_launch(queue);
        if (ticket == queue.jobs) clear_other_counts(queue, turn, t, GROUP_SIZE);
        if (ticket >= queue.jobs) return;
        while (first_jobs(queue)[stage + 1] <= ticket) stage++;
        if (t < sizeof(Stage) / 4) ((local uint *)&shared.job)[t] = ((global const uint *)(stages + stage))[t];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (t == 0) describe_job(&shared.job, queue, turn, stage, ticket - first_jobs(queue)[stage]);
        barrier(CLK_LOCAL_MEM_FENCE);
#define EACH(number, blocks, filters) \
        if (shared.job.stage.shape == number) \
            run_job(warp, &shared, queue, arena, constants, splitk_partials, arrivals, blocks, filters);
        if (IS_GUEST(&shared.job.stage)) {
            await_inputs(&shared.job, queue, t, GROUP_SIZE, HAS_GUESTS);
            barrier(CLK_GLOBAL_MEM_FENCE);
            run_guest(warp, &shared.job, shared.room, arena, guest_memory);
        } else {
            SHAPES
        }
        barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
        publish(&shared.job, images_of(&shared.job), queue, t, GROUP_SIZE);
    }
}
