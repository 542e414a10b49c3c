// The job queue of a persistent kernel, which runs many stages in one launch.
//
// A job is one tile of one stage, and work-groups draw jobs in order from one counter.
// A job starts when the stage before has finished the images that its pixels belong to.
//
// This cannot deadlock, however few groups the device runs at once: a job only waits for earlier jobs, and those are
// held by groups that are already running. As a second guard every wait is bounded, and ends in an error.
//
// There is no barrier between stages, so one stage's last tiles run beside the next one's first. That is safe because
// images have separate arenas.
//
//   state  | ticket | first job of each stage, then the total | counts[2][stage][image] |   each from a new cache line
//
// The ticket runs over two launches and wraps. That tells a launch which half of `counts` to use, and which to clear.

#define MAX_SPINS (1 << 25)  // polls: several seconds

typedef struct {
    global uint *state;
    global const Stage *stages;
    uint stage_count, images, jobs;
} JobQueue;

typedef struct {
    Stage stage;
    uint running;  // 0 once there are no jobs left
    uint counts;   // where this stage's counts start in the state
    uint pixel, pixels, filter_tile, tile, split, first_step, last_step;
} Job;

INLINE uint whole_lines(uint words) { return (words + 31) / 32 * 32; }
INLINE global const uint *first_jobs(JobQueue queue) { return queue.state + 32; }

INLINE uint counts_at(JobQueue queue, uint turn, uint stage) {
    return 32 + whole_lines(queue.stage_count + 32) + (turn * queue.stage_count + stage) * whole_lines(queue.images);
}

// Each group ends by drawing one ticket past the last job.
INLINE uint tickets_in_a_launch(JobQueue queue) { return queue.jobs + get_num_groups(0); }
INLINE uint draw_ticket(JobQueue queue) { return inc_relaxed(queue.state, 2 * tickets_in_a_launch(queue) - 1); }

INLINE void clear_other_counts(JobQueue queue, uint turn, uint thread, uint threads) {
    for (uint i = counts_at(queue, 1 - turn, 0) + thread; i < counts_at(queue, 2 - turn, 0); i += threads)
        queue.state[i] = 0;
}

// Fills in all of a job but its stage, which must be there already. `index` counts within the stage.
INLINE void describe_job(local Job *job, JobQueue queue, uint turn, uint stage, uint index) {
    local const Stage *s = &job->stage;
    uint split;
    uint filter_tile;
    uint unused;
    uint tile = divide(index, s->splits, &split);
    job->pixel = divide(tile, s->filter_tiles, &filter_tile) * s->tile_pixels;
    job->pixels = queue.images * s->image_pixels.value;
    job->first_step = divide(split * s->steps, s->splits, &unused);
    job->last_step = divide((split + 1) * s->steps, s->splits, &unused);
    job->counts = counts_at(queue, turn, stage);
    job->tile = tile;
    job->filter_tile = filter_tile;
    job->split = split;
}

INLINE uint2 images_of(local const Job *job) {  // the first, and one past the last
    uint unused;
    uint end = min(job->pixel + job->stage.tile_pixels, job->pixels);
    return (uint2)(divide(job->pixel, job->stage.image_pixels, &unused),
                   divide(end - 1, job->stage.image_pixels, &unused) + 1);
}

// Split-K stages share one buffer of partials, so each waits for all images: then no earlier stage is running.
// Each acquire empties the L1 cache, on which guests depend. So `beside_guest`, only the last poll is one.
INLINE void await_inputs(local const Job *job, JobQueue queue, uint thread, uint threads, bool beside_guest) {
    bool split_k = !IS_GUEST(&job->stage) && job->stage.splits.value > 1;
    uint2 images = split_k ? (uint2)(0, queue.images) : images_of(job);
    uint awaited = job->stage.awaited;
    global uint *counts = queue.state + job->counts - whole_lines(queue.images);
    for (uint image = images.x + thread; awaited && image < images.y; image += threads) {
        uint polls = 0;
        while (beside_guest && load_relaxed(counts + image) < awaited && polls < MAX_SPINS) polls++;
        while (load_acquire(counts + image) < awaited)
            if (polls++ == MAX_SPINS) trap();
    }
}

// Adds the job's pixels to the counts of their images. A barrier must lie between the job's stores and this.
INLINE void publish(local const Job *job, uint2 images, JobQueue queue, uint thread, uint threads) {
    uint size = job->stage.image_pixels.value;
    uint end = job->pixel + job->stage.tile_pixels;
    for (uint image = images.x + thread; image < images.y; image += threads)
        add_release(queue.state + job->counts + image, min(end, (image + 1) * size) - max(job->pixel, image * size));
}
