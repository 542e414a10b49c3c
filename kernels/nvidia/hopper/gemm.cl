// The warpgroups that do the GEMM and the epilogue.

// For a swizzled matrix with 8 rows in 1024 bytes.
INLINE ulong matrix_descriptor(uint address) { return 1UL << 62 | 64UL << 32 | address >> 4; }

INLINE void wgmma(float *sums, int filters, ulong pixels, ulong weights) {
    if (filters == 32) WGMMA_32(sums, pixels, weights);
    if (filters == 64) WGMMA_64(sums, pixels, weights);
    if (filters >= 128) WGMMA_128(sums, pixels, weights);
    // One instruction for 256 filters would need more registers than a thread of this group starts with.
    if (filters == 256) WGMMA_128((sums + 64), pixels, weights + 1024);
}

// One warp's part of job n. `blocks` and `filters` are constants, so that the sums stay in registers.
INLINE void gemm_job(local SharedMemory *shared, uint slots, global ushort *arena, global float4 *splitk_partials,
                     global uint *arrivals, uint n, uint *used, uint warp, int blocks, int filters) {
    local const Job *job = shared->jobs + n % JOBS;
    local const Stage *s = &job->stage;
    // Taking values from lane 0 shows the assembler that they are uniform, as wgmma's descriptors must be.
    uint tile_pixels = shfl(0, s->tile_pixels, 0);
    uint tile_filters = shfl(0, s->tile_filters, 0);
    uint per_slot = shfl(0, s->steps_per_slot, 0);
    uint steps = shfl(0, job->last_step - job->first_step, 0);
    uint row = tile_pixels == 64 ? 0 : warp / 4 * 64 * blocks;
    uint column = tile_pixels == 64 ? warp / 4 * filters : 0;
    uint lane = get_local_id(0) % 32;
    int across = filters / 32;
    int count = blocks * across;
    float sums[16 * MAX_FRAGMENTS];

    mbarrier_wait(shared->full + *used % SLOTS, *used / SLOTS);
    local const float4 *bias = shared->bias[n % JOBS] + column / 4 + lane % 4 * 2;
    float bias_factor = job->split == 0;
    UNROLLED(f, MAX_FRAGMENTS) if (f < count)
        start_fragment(sums + 16 * f, bias_factor * bias[f % across * 8], bias_factor * bias[f % across * 8 + 1]);
    EACH_SUM(i, count) asm volatile("" : "+f"(sums[i]));

    _Pragma("unroll 1") for (uint step = 0; step < steps; ++*used) {
        uint slot = slots + *used % SLOTS * SLOT_BYTES;
        ulong weights = matrix_descriptor(slot + column * 128);
        ulong pixels = matrix_descriptor(slot + (per_slot * tile_filters + row) * 128);
        bool first = step == 0;
        mbarrier_wait(shared->full + *used % SLOTS, *used / SLOTS);
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        uint end = min(step + per_slot, steps);
        _Pragma("unroll 1") do {
            asm volatile("//W wgmma.fence.sync.aligned;\n" ::: "memory");
            UNROLLED(k, 4) UNROLLED(b, 2) if (b < blocks)
                wgmma(sums + b * filters / 2, filters, pixels + b * 512 + k * 2, weights + k * 2);
            // This step stays in flight. The one before is then done, and may have been the last in its slot.
            asm volatile("//W wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;\n" ::: "memory");
            if (!first && lane == 0) mbarrier_arrive(shared->empty + (*used - 1) % SLOTS);
            first = true;
            weights += tile_filters * 8;
            pixels += tile_pixels * 8;
        } while (++step < end);
    }
    asm volatile("//W wgmma.wait_group.sync.aligned 0;\n" ::: "memory");
    EACH_SUM(i, count) asm volatile("" : "+f"(sums[i]));  // no read may move above the wait
    if (lane == 0) mbarrier_arrive(shared->empty + (*used - 1) % SLOTS);

    uint splits = s->splits.value;
    uint pixel = job->pixel + row + warp % 4 * 16;
    if (pixel >= job->pixels) return;
    if (count <= 4 && splits > 1) {
        splitk_partials += (job->tile * 8 + warp) * splits * count * 128;
        store_partials(splitk_partials, sums, count, job->split);
        sync_warp();
        uint before = lane == 0 ? inc_acq_rel(arrivals + job->tile * 8 + warp, splits - 1) : 0;
        sync_warp();
        if (shfl(0, before, 0) != splits - 1) return;
        reduce_partials(splitk_partials, sums, count, splits);
    }
    activate_fragments(s, sums, count);
    uint filter = job->filter_tile * tile_filters + column;
    write_fragments(0, arena, s, sums, across < 4 ? across : 4, pixel, job->pixels, filter);
    if (blocks == 2) write_fragments(0, arena, s, sums + filters / 2, across, pixel + 64, job->pixels, filter);
    if (filters == 256) write_fragments(0, arena, s, sums + 64, 4, pixel, job->pixels, filter + 128);
}
