// The pipeline's three single warps: one schedules jobs, one loads weights and one publishes results.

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
