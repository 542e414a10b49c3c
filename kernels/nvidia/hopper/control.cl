// The pipeline's three single warps: one schedules jobs, one loads weights and one publishes results.

INLINE global const uint4 *weights_of(global const uint4 *constants, local const Job *job) {
    local const Stage *s = &job->stage;
    uint step = job->filter_tile * s->steps + job->first_step;
    return constants + s->weights + step * s->tile_filters * (step_depth(s) / 8);
}

// This lane's two words of a Stage.
INLINE uint2 words_of(global const Stage *stage, uint lane) {
    global const uint *words = (global const uint *)stage;
    return (uint2)(words[lane], words[min(lane + 32, (uint)STAGE_WORDS - 1)]);
}

INLINE void schedule_jobs(local SharedMemory *shared, JobQueue queue, uint lane) {
    uint stage = 0;
    uint first = 0;                    // that stage's first job
    uint next = first_jobs(queue)[1];  // the next stage's
    uint2 words = words_of(queue.stages, lane);
    bool after_guest = false;
    bool early = false;
    for (uint n = 0;; n++) {
        uint ticket = shfl(0, lane == 0 ? draw_ticket(queue) : 0, 0);
        uint turn = ticket >= tickets_in_a_launch(queue);
        ticket -= turn * tickets_in_a_launch(queue);
        if (ticket == queue.jobs) clear_other_counts(queue, turn, lane, 32);
        if (ticket >= next && ticket < queue.jobs) {
            for (uint passed = 31; passed == 31; stage += passed) {  // the lanes look at 32 stages at once
                uint start = first_jobs(queue)[stage + lane];
                uint begun;
                asm volatile("{ .reg .pred p; setp.le.u32 p, %1, %2; vote.sync.ballot.b32 %0, p, -1; }"
                             : "=r"(begun) : "r"(start), "r"(ticket));
                passed = popcount(begun) - 1;
                first = shfl(0, start, passed);
                next = shfl(0, start, passed + 1);
            }
            words = words_of(queue.stages + stage, lane);
        }
        local Job *job = shared->jobs + n % JOBS;
        mbarrier_wait(shared->vacated + n % JOBS, n / JOBS - 1);
        ((local uint *)job)[lane] = words.x;
        if (lane + 32 < STAGE_WORDS) ((local uint *)job)[lane + 32] = words.y;
        sync_warp();
        if (lane == 0) {
            job->running = ticket < queue.jobs;
            if (ticket < queue.jobs) describe_job(job, queue, turn, stage, ticket - first);
        }
        warp_arrive(shared->announced + n % JOBS);
        if (ticket >= queue.jobs) return;
        await_inputs(job, queue, lane, 32, after_guest);
        if (early) mbarrier_wait(&shared->next_wanted, n - 1);
        // A ticket drawn too early would keep a job from an idle multiprocessor. But a job of one slot is over sooner
        // than the next is drawn and prepared, which therefore starts now if the stage has jobs enough for all.
        early = job->stage.steps <= job->stage.steps_per_slot && ticket + get_num_groups(0) < next;
        after_guest = IS_GUEST(&job->stage);
        warp_arrive(shared->ready + n % JOBS);
        if (!early) mbarrier_wait(&shared->next_wanted, n);
    }
}

INLINE void copy_bulk(uint to, global const uint4 *from, uint bytes, local ulong *mbarrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :: "r"(to), "l"(from), "r"(bytes), "r"(ADDRESS(mbarrier)) : "memory");
}

// Until a job's inputs are ready or the job before is published, only so many slots are filled. Weights on their way
// hold up that job's stores and fences, for which the whole device may be waiting.
#define EARLY_SLOTS 1

INLINE void load_weights(local SharedMemory *shared, uint slots, global const uint4 *constants) {
    local const Job *job;
    for (uint n = 0, used = 0; (job = await_job(shared, n))->running; n++) {
        local const Stage *s = &job->stage;
        if (IS_GUEST(s)) {
            pass_slot(shared, used++);
            continue;
        }
        global const uint4 *weights = weights_of(constants, job);
        uint step_bytes = s->tile_filters * step_depth(s) * 2;
        uint bias_bytes = s->tile_filters * 4;
        uint per_slot = s->steps_per_slot;
        int left = job->last_step - job->first_step;
        for (uint filled = 0; left > 0; left -= per_slot, used++, filled++, bias_bytes = 0) {
            if (filled == EARLY_SLOTS && !mbarrier_test(shared->ready + n % JOBS, n / JOBS))
                mbarrier_wait(shared->vacated + (n - 1) % JOBS, (n + JOBS - 1) / JOBS - 1);
            uint slot = used % SLOTS;
            uint bytes = min((uint)left, per_slot) * step_bytes;
            mbarrier_wait(shared->empty + slot, used / SLOTS - 1);
            asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                         :: "r"(ADDRESS(shared->full + slot)), "r"(bytes + bias_bytes) : "memory");
            if (bias_bytes) {
                global const uint4 *bias = constants + s->bias + job->filter_tile * s->tile_filters / 4;
                copy_bulk(ADDRESS(shared->bias[n % JOBS]), bias, bias_bytes, shared->full + slot);
            }
            copy_bulk(slots + slot * SLOT_BYTES, weights, bytes, shared->full + slot);
            weights += bytes / 16;
        }
    }
}

INLINE void publish_jobs(local SharedMemory *shared, JobQueue queue, uint lane) {
    local const Job *job;
    for (uint n = 0; (job = await_job(shared, n))->running; n++) {
        uint2 images = images_of(job);
        mbarrier_wait(shared->done + n % JOBS, n / JOBS);
        publish(job, images, queue, lane, 32);
        warp_arrive(shared->vacated + n % JOBS);
    }
}
