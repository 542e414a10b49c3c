// Loads the pixels of a 3x3 convolution of stride 1 once, where im2col would load them for each tap.
//
// A tile is made of 8x8 squares of results, each of which needs a patch of 10x10 pixels. A step is 16 channels through
// all nine taps. It has no swizzle: a chunk of eight pixels side by side is one of wgmma's core matrices, wherever it
// starts, and the next lies one row of the patch further. So a tap is only another start address.
//
//   weights  [tap][chunk][filter]      pixels  [chunk][square][10][10]      in chunks of 16 bytes

// The chunks between a step's two planes of pixels. With the padding, the two never meet in one bank.
INLINE uint plane_pitch(uint squares) { return 100 * squares | 4; }

// A thread copies chunk t % 2 of every 64th pixel. `squares` is a constant.
INLINE void patch_job(local SharedMemory *shared, uint slots, global const ushort *arena, uint n, uint *used, uint t,
                      int squares) {
    local const Job *job = shared->jobs + n % JOBS;
    local const Stage *s = &job->stage;
    uint per_slot = s->steps_per_slot;
    uint step = job->first_step;
    uint last = job->last_step;
    uint channels = s->channels;
    uint starts[7];
    uint outside = 0;  // a bit for each of them
    UNROLLED(i, 7) if (64 * i < 100 * squares) {
        uint point = 64 * i + t / 2;
        uint pixel = job->pixel + point / 100 * 64;
        Coord at = coord_of(s, pixel);
        uint y = at.y + point % 100 / 10 - s->top;
        uint x = at.x + point % 10 - s->left;
        starts[i] = at.image * s->image_stride + s->source.offset + (y * s->in_width + x) * s->source.pitch;
        outside |= (pixel >= job->pixels | y >= s->in_height | x >= s->in_width) << i;
    }
    uint place = slots + 16 * (per_slot * s->tile_filters * 18 + t % 2 * plane_pitch(squares) + t / 2);
    mbarrier_wait(shared->ready + n % JOBS, n / JOBS);
    for (bool asked = false; step < last; ++*used) {
        uint to = place + *used % SLOTS * SLOT_BYTES;
        claim_slot(shared, *used, last - step, per_slot, &asked, t);
        _Pragma("unroll 1") for (uint end = min(step + per_slot, last); step < end; step++) {
            uint channel = 16 * step + t % 2 * 8;
            uint absent = channel < channels ? outside : UINT_MAX;
            UNROLLED(i, 7) if (64 * i + t / 2 % 64 < 100 * squares)
                copy_or_zero(to + i * 1024, arena + (starts[i] + channel), absent & 1 << i);
            to += 32 * plane_pitch(squares);
        }
        arrive_after_copies(shared->full + *used % SLOTS);
    }
}
