// The epilogue, from a warp's accumulators to the outputs: activation, residual, pool and upsample. It uses no local
// memory.
//
// Sums come in fragments of 16 floats for each thread: two pixels by eight filters, out of the warp's 16 by 32.
// The host orders the filters so that those eight are neighbours, and make one 16-byte store:
// sum 4j + 2h + e of lane 4r + q is pixel 2r + h and filter 8q + 2j + e.
//
// ACTIVATIONS         a bit for each activation in use
// PARTIALS_IN_FLIGHT  the vectors of split-K's partials that a thread has registers for

#ifndef PARTIALS_IN_FLIGHT
#define PARTIALS_IN_FLIGHT 24
#endif
#define MAX_FRAGMENTS 8
#define EACH_SUM(i, count) UNROLLED(i, 16 * MAX_FRAGMENTS) if (i < 16 * (count))
#define EACH_CHUNK(f, h, count) UNROLLED(f, 4) UNROLLED(h, 2) if (f < (count))
#define USES(kind) (ACTIVATIONS >> (kind) & 1)
#define LOG2_E 1.44269504f

INLINE void start_fragment(float *sums, float4 low, float4 high) {
    float bias[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    UNROLLED(i, 16) sums[i] = bias[i / 4 * 2 + i % 2];
}

INLINE void activate_fragments(STAGE_SPACE const Stage *s, float *sums, int count) {
    if (USES(MISH) && s->activation == MISH) {
        EACH_SUM(i, count) {  // tanh(ln(1 + e)) = 1 - 2 / (e * (e + 2) + 2), which also holds for an infinite e
            float e = fast_exp2(LOG2_E * sums[i]);
            sums[i] *= 1.0f - 2.0f * fast_reciprocal(e * (e + 2.0f) + 2.0f);
        }
    } else if (USES(SWISH) && s->activation == SWISH) {
        EACH_SUM(i, count) sums[i] = 0.5f * sums[i] * fast_tanh(0.5f * sums[i]) + 0.5f * sums[i];
    } else if (USES(LOGISTIC) && s->activation == LOGISTIC) {  // tanh would lose the small scores
        EACH_SUM(i, count) sums[i] = fast_reciprocal(1.0f + fast_exp2(-LOG2_E * sums[i]));
    } else {
        EACH_SUM(i, count) sums[i] = fmax(sums[i], s->slope * sums[i]);
    }
}

INLINE global uint4 *chunk_of(global ushort *arena, View view, uint image, uint pixel, uint filter) {
    return (global uint4 *)(arena + (image + view.offset + pixel * view.pitch + filter));
}

INLINE uint4 pack_chunk(const float *fragment, int pixel) {
    const float *v = fragment + 2 * pixel;
    return (uint4)(pack_halves(v[0], v[1]), pack_halves(v[4], v[5]),
                   pack_halves(v[8], v[9]), pack_halves(v[12], v[13]));
}

INLINE uint4 max_chunks(uint4 a, uint4 b) {
    return (uint4)(max_halves(a.x, b.x), max_halves(a.y, b.y), max_halves(a.z, b.z), max_halves(a.w, b.w));
}

INLINE void add_chunk(float *fragment, int pixel, uint4 chunk) {
    float2 pairs[4] = {unpack_halves(chunk.x), unpack_halves(chunk.y), unpack_halves(chunk.z), unpack_halves(chunk.w)};
    UNROLLED(j, 4) {
        fragment[4 * j + 2 * pixel] += pairs[j].x;
        fragment[4 * j + 2 * pixel + 1] += pairs[j].y;
    }
}

// Where a thread's results go, in a warp's 16 pixels.
typedef struct {
    Coord at[2];  // only for a pool or upsampling
    uint images[2], places[2];
    uint filter;  // the thread's first
    int room[2];  // the filters that each pixel has from there
} Destination;

// Oclgrind cannot run a function that returns this struct.
INLINE void find_destination(Destination *found, STAGE_SPACE const Stage *s, uint pixel, uint pixels, uint filter) {
    uint lane = get_local_id(0) % 32;
    Destination to;
    pixel += lane / 4 * 2;
    to.filter = filter + lane % 4 * 8;
    if (s->patches | s->pooled.pitch | s->upsampled.pitch) {
        UNROLLED(h, 2) {
            Coord at = coord_of(s, pixel + h);
            to.at[h] = at;
            to.images[h] = at.image;
            to.places[h] = at.y * s->width + at.x;
            to.room[h] = at.y < s->height & at.x < s->width;
        }
    } else {
        UNROLLED(h, 2) {
            to.at[h] = (Coord){0};
            to.images[h] = divide(pixel + h, s->image_pixels, to.places + h);
            to.room[h] = 1;
        }
    }
    UNROLLED(h, 2) {
        to.images[h] *= s->image_stride;
        to.room[h] = (to.room[h] & (pixel + h < pixels)) ? s->filters - to.filter : 0;
    }
    *found = to;
}

// Writes 16 pixels by 32 * count filters, for a count up to four, leaving out the first `skipped` filters of the
// destination. The sums are activated.
// Few warps share a multiprocessor, so a branch is costly: each one here covers all the fragments.
INLINE void write_fragments(Warp warp, global ushort *arena, STAGE_SPACE const Stage *s, float *sums, int count,
                            const Destination *destination, int skipped) {
    View output = s->output;
    View pooled = s->pooled;
    View upsampled = s->upsampled;
    View residual = s->residual;
    uint lane = get_local_id(0) % 32;
    uint width = s->width;
    const Coord *at = destination->at;
    const uint *images = destination->images;
    const uint *places = destination->places;
    uint filter = destination->filter + skipped;
    int room[2] = {destination->room[0] - skipped, destination->room[1] - skipped};
    uint4 chunks[4][2];
    if (residual.pitch) {
        EACH_CHUNK(f, h, count)
            chunks[f][h] = 32 * f < room[h] ? chunk_of(arena, residual, images[h], places[h], filter)[4 * f] : (uint4)0;
        EACH_CHUNK(f, h, count) add_chunk(sums + 16 * f, h, chunks[f][h]);
    }
    EACH_CHUNK(f, h, count) chunks[f][h] = pack_chunk(sums + 16 * f, h);
    if (output.pitch)
        EACH_CHUNK(f, h, count)
            store_if(32 * f < room[h], chunk_of(arena, output, images[h], places[h], filter) + 4 * f, chunks[f][h]);
    _Pragma("unroll 1") for (uint i = 0; i < 4 && upsampled.pitch; i++)
        EACH_CHUNK(f, h, count) {
            uint place = (2 * at[h].y + i / 2) * 2 * width + 2 * at[h].x + i % 2;
            store_if(32 * f < room[h], chunk_of(arena, upsampled, images[h], place, filter) + 4 * f, chunks[f][h]);
        }
    if (pooled.pitch) {  // the block's other two pixels are four lanes away
        global uint4 *to = chunk_of(arena, pooled, images[0], at[0].y / 2 * (width / 2) + at[0].x / 2, filter);
        UNROLLED(f, 4) if (f < count) {
            uint4 mine = max_chunks(chunks[f][0], chunks[f][1]);
            uint4 other;
            other.x = shfl(warp, mine.x, lane ^ 4);
            other.y = shfl(warp, mine.y, lane ^ 4);
            other.z = shfl(warp, mine.z, lane ^ 4);
            other.w = shfl(warp, mine.w, lane ^ 4);
            store_if(32 * f < room[0] && lane % 8 < 4, to + 4 * f, max_chunks(mine, other));
        }
    }
}

// Split-K: every split stores its partial sums, and the last to arrive adds them in order, so results never vary.
// `splitk_partials` is this warp's [split][4 * count][32 lanes].
INLINE void store_partials(global float4 *splitk_partials, const float *sums, int count, uint split) {
    splitk_partials += split * count * 128 + get_local_id(0) % 32;
    UNROLLED(i, 4 * MAX_FRAGMENTS) if (i < 4 * count)
        splitk_partials[32 * i] = (float4)(sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]);
}

INLINE void reduce_partials(global const float4 *splitk_partials, float *sums, int count, uint splits) {
    int together = count < 4 ? PARTIALS_IN_FLIGHT / (4 * count) : 1;  // splits
    splitk_partials += get_local_id(0) % 32;
    EACH_SUM(i, count) sums[i] = 0.0f;
    _Pragma("unroll 1")
    for (uint split = 0; split < splits; split += together, splitk_partials += together * count * 128) {
        float4 loaded[PARTIALS_IN_FLIGHT];
        UNROLLED(i, PARTIALS_IN_FLIGHT) if (i < together * 4 * count)
            loaded[i] = split + i / (4 * count) < splits ? splitk_partials[32 * i] : (float4)0.0f;
        UNROLLED(i, PARTIALS_IN_FLIGHT) if (i < together * 4 * count) {
            float *to = sums + i % (4 * count) * 4;
            to[0] += loaded[i].x;
            to[1] += loaded[i].y;
            to[2] += loaded[i].z;
            to[3] += loaded[i].w;
        }
    }
}
