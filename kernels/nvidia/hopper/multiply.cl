// The warpgroups that multiply, and write the result.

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
