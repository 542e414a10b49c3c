// The warpgroup that does im2col: it gathers the pixels of each window into the slots.

// A thread copies chunk t % 8 of row t / 8 in every sixteen rows. For padding, the copy writes zeros.
// `rows` is a constant: a copy that is merely switched off takes nearly as long to issue as a real one.
INLINE void im2col_job(local SharedMemory *shared, uint slots, global const ushort *arena, uint n, uint *used, uint t,
                       int rows) {
    local const Job *job = shared->jobs + n % JOBS;
    local const Stage *s = &job->stage;
    uint row = t / 8;
    uint per_slot = s->steps_per_slot;
    uint step = job->first_step;
    uint last = job->last_step;
    uint2 windows[16];
    UNROLLED(part, 2) if (8 * part < rows) {  // the eight threads of a row share the work on windows
        uint2 mine = locate_window(s, job->pixel + 16 * (8 * part + t % 8) + row % 8 * 2 + row / 8, job->pixels);
        UNROLLED(i, 8) if (i < rows)
            windows[8 * part + i] = (uint2)(shfl(0, mine.x, (t & 24) + i), shfl(0, mine.y, (t & 24) + i));
    }
    // The four rows of a warp share the work on chunks: each locates those of one step in four.
    uint2 chunks = locate_chunk(s, 8 * step + t % 32);
    uint located = 0;
    uint place = slots + (per_slot * s->tile_filters + row) * 128 + (t % 8 ^ row % 8) * 16;
    mbarrier_wait(shared->ready + n % JOBS, n / JOBS);
    for (bool asked = false; step < last; ++*used) {
        uint slot = *used % SLOTS;
        uint to = place + slot * SLOT_BYTES;
        claim_slot(shared, *used, last - step, per_slot, &asked, t);
        _Pragma("unroll 1") for (uint end = min(step + per_slot, last); step < end; step++, to += rows * 2048) {
            if (located == 32) {
                chunks = locate_chunk(s, 8 * step + t % 32);
                located = 0;
            }
            uint2 chunk = (uint2)(shfl(0, chunks.x, located + t % 8), shfl(0, chunks.y, located + t % 8));
            located += 8;
            UNROLLED(i, 16) if (i < rows)
                copy_or_zero(to + i * 2048, arena + (windows[i].x + chunk.x), missing_bits(windows[i], chunk));
        }
        arrive_after_copies(shared->full + slot);
    }
}

INLINE void admit_guest(local SharedMemory *shared, uint n, uint used, uint t) {
    mbarrier_wait(shared->ready + n % JOBS, n / JOBS);
    pass_slot(shared, used);
    mbarrier_arrive(&shared->next_wanted, t == 0);
}

INLINE void load_pixels(local SharedMemory *shared, uint slots, global const ushort *arena) {
    local const Job *job;
    for (uint n = 0, used = 0; shfl(0, (job = await_job(shared, n))->running, 0); n++) {
        uint t = unhoisted_local_id() % 128;
        uint pixels = shfl(0, job->stage.tile_pixels, 0);
        if (HAS_GUESTS && shfl(0, job->stage.guest, 0)) {
            admit_guest(shared, n, used++, t);
        } else if (shfl(0, job->stage.patches, 0)) {
            if (pixels == 64) patch_job(shared, slots, arena, n, &used, t, 1);
            else if (pixels == 128) patch_job(shared, slots, arena, n, &used, t, 2);
            else patch_job(shared, slots, arena, n, &used, t, 4);
        } else {
            if (pixels == 64) im2col_job(shared, slots, arena, n, &used, t, 4);
            else if (pixels == 128) im2col_job(shared, slots, arena, n, &used, t, 8);
            else im2col_job(shared, slots, arena, n, &used, t, 16);
        }
    }
    await_copies();
}
