// The warpgroups that do the GEMM and the epilogue.

// A matrix descriptor has two words. The low one has the address, and the distance between core matrices along the
// depth. The high one has that along the rows, and the swizzle. All count chunks. Only the low word ever changes.
#define SWIZZLED_ROWS (1u << 30 | 64)
INLINE uint matrix_at(uint address, uint along_depth) { return along_depth << 16 | (address >> 4 & 0x3FFF); }
INLINE ulong descriptor(uint low, uint high) { return (ulong)high << 32 | low; }

INLINE void wgmma(float *sums, int filters, uint pixels_at, uint weights_at, bool patches) {
    ulong pixels = descriptor(pixels_at, patches ? 10 : SWIZZLED_ROWS);
    ulong weights = descriptor(weights_at, patches ? 8 : SWIZZLED_ROWS);
    if (filters == 32) WGMMA_32(sums, pixels, weights);
    if (filters == 64) WGMMA_64(sums, pixels, weights);
    if (filters >= 128) WGMMA_128(sums, pixels, weights);
    // One instruction for 256 filters would need more registers than a thread of this group starts with.
    if (filters == 256) WGMMA_128((sums + 64), pixels, descriptor(weights_at + 1024, SWIZZLED_ROWS));
}

// A warpgroup's part of a job.
typedef struct {
    uint tile_pixels, tile_filters, per_slot, steps, splits;
    uint row, column;  // where its sums start in the tile
    uint warps;        // that share the tile
} Part;

// Taking values from lane 0 shows the assembler that they are uniform, as wgmma's descriptors must be. That also goes
// for the conditions on which a job returns early: after one that may diverge, it moves each descriptor with R2UR.
INLINE Part part_of(local const Job *job, uint warp, int blocks, int filters) {
    Part part;
    part.tile_pixels = shfl(0, job->stage.tile_pixels, 0);
    part.tile_filters = shfl(0, job->stage.tile_filters, 0);
    part.per_slot = shfl(0, job->stage.steps_per_slot, 0);
    part.steps = shfl(0, job->last_step - job->first_step, 0);
    part.splits = shfl(0, job->stage.splits.value, 0);
    part.row = part.tile_pixels == 64 ? 0 : warp / 4 * 64 * blocks;
    part.column = part.tile_pixels == 64 ? warp / 4 * filters : 0;
    part.warps = part.tile_pixels == 64 && part.tile_filters == filters ? 4 : 8;
    return part;
}

// For a warpgroup that has no part in the job.
INLINE void follow_slots(local SharedMemory *shared, Part part, uint *used) {
    _Pragma("unroll 1") for (uint step = 0; step < part.steps; step += part.per_slot, ++*used) {
        mbarrier_wait(shared->full + *used % SLOTS, *used / SLOTS);
        warp_arrive(shared->empty + *used % SLOTS);
    }
}

// The last step is left in flight.
INLINE void multiply_steps(local SharedMemory *shared, uint slots, Part part, uint *used, float *sums, int blocks,
                           int filters, bool patches) {
    uint plane = plane_pitch(part.tile_pixels / 64);
    uint weight_chunks = part.tile_filters * (patches ? 18 : 8);  // in a step
    bool leader = get_local_id(0) % 32 == 0;
    _Pragma("unroll 1") for (uint step = 0; step < part.steps; ++*used) {
        uint slot = slots + *used % SLOTS * SLOT_BYTES;
        uint rest = slot + part.per_slot * weight_chunks * 16;
        uint weights = patches ? matrix_at(slot + part.column * 16, part.tile_filters)
                               : matrix_at(slot + part.column * 128, 0);
        uint pixels = patches ? matrix_at(rest + part.row / 64 * 1600, plane) : matrix_at(rest + part.row * 128, 0);
        bool first = step == 0;
        mbarrier_wait(shared->full + *used % SLOTS, *used / SLOTS);
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        uint end = min(step + part.per_slot, part.steps);
        _Pragma("unroll 1") do {
            asm volatile("//W wgmma.fence.sync.aligned;\n" ::: "memory");
            UNROLLED(k, 9) UNROLLED(b, 2) if (b < blocks && (patches || k < 4)) {
                uint pixels_on = patches ? b * 100 + k / 3 * 10 + k % 3 : b * 512 + k * 2;
                uint weights_on = patches ? k * 2 * part.tile_filters : k * 2;
                wgmma(sums + b * filters / 2, filters, pixels + pixels_on, weights + weights_on, patches);
            }
            // This step stays in flight. The one before is then done, and may have been the last in its slot.
            asm volatile("//W wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;\n" ::: "memory");
            mbarrier_arrive(shared->empty + (*used - 1) % SLOTS, !first & leader);
            first = true;
            weights += weight_chunks;
            pixels += patches ? 2 * plane : part.tile_pixels * 8;
        } while (++step < end);
    }
}

// One warp's part of job n. `blocks` and `filters` are constants, so that the sums stay in registers.
INLINE void gemm_job(local SharedMemory *shared, uint slots, global ushort *arena, global float4 *splitk_partials,
                     global uint *arrivals, uint n, uint *used, uint warp, int blocks, int filters) {
    local const Job *job = shared->jobs + n % JOBS;
    local const Stage *s = &job->stage;
    Part part = part_of(job, warp, blocks, filters);
    if (blocks == 1 && filters <= 64 && warp >= part.warps) {
        follow_slots(shared, part, used);
        return;
    }
    bool patches = filters < 256 && shfl(0, s->patches, 0);
    uint lane = get_local_id(0) % 32;
    int across = filters / 32;
    int count = blocks * across;
    float sums[16 * MAX_FRAGMENTS];

    mbarrier_wait(shared->full + *used % SLOTS, *used / SLOTS);
    local const float4 *bias = shared->bias[n % JOBS] + part.column / 4 + lane % 4 * 2;
    float bias_factor = job->split == 0;
    UNROLLED(f, MAX_FRAGMENTS) if (f < count)
        start_fragment(sums + 16 * f, bias_factor * bias[f % across * 8], bias_factor * bias[f % across * 8 + 1]);
    EACH_SUM(i, count) asm volatile("" : "+f"(sums[i]));
    if (patches) multiply_steps(shared, slots, part, used, sums, blocks, filters, true);
    else multiply_steps(shared, slots, part, used, sums, blocks, filters, false);

    uint pixel = job->pixel + part.row + warp % 4 * 16;
    uint filter = job->filter_tile * part.tile_filters + part.column;
    Destination to[2];
    UNROLLED(b, 2) if (b < blocks) {
        find_destination(to + b, s, pixel + 64 * b, job->pixels, filter);
        UNROLLED(h, 2) asm volatile("" : "+r"(to[b].images[h]), "+r"(to[b].places[h]), "+r"(to[b].room[h]));
    }
    if (shfl(0, s->residual.pitch, 0)) UNROLLED(b, 2) UNROLLED(h, 2) UNROLLED(i, 2) if (b < blocks && 4 * i < across) {
        int fragment = 4 * i + lane % 4;  // the four lanes of a pixel take one each
        global const uint4 *chunk = chunk_of(arena, s->residual, to[b].images[h], to[b].places[h], to[b].filter);
        prefetch_if(fragment < across & 32 * fragment < to[b].room[h], chunk + 4 * fragment);
    }
    asm volatile("//W wgmma.wait_group.sync.aligned 0;\n" ::: "memory");
    EACH_SUM(i, count) asm volatile("" : "+f"(sums[i]));  // no read may move above the wait
    mbarrier_arrive(shared->empty + (*used - 1) % SLOTS, lane == 0);

    if (shfl(0, pixel >= job->pixels, 0)) return;
    if (count <= 4 && part.splits > 1) {
        splitk_partials += (job->tile * part.warps + warp) * part.splits * count * 128;
        store_partials(splitk_partials, sums, count, job->split);
        sync_warp();
        uint before = lane == 0 ? inc_acq_rel(arrivals + job->tile * 8 + warp, part.splits - 1) : 0;
        sync_warp();
        if (shfl(0, before, 0) != part.splits - 1) return;
        reduce_partials(splitk_partials, sums, count, part.splits);
    }
    activate_fragments(s, sums, count);
    write_fragments(0, arena, s, sums, across < 4 ? across : 4, to, 0);
    if (blocks == 2) write_fragments(0, arena, s, sums + filters / 2, across, to + 1, 0);
    if (filters == 256) write_fragments(0, arena, s, sums + 64, 4, to, 128);
}
