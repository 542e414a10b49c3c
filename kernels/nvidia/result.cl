// From a warp's sums to the outputs: activation, shortcut, pool and upsample, without local memory.
//
// Sums come in fragments of 16 floats for each thread: two pixels by eight filters, out of the warp's 16 by 32.
// The host orders the filters so that those eight are neighbours, and make one 16-byte store:
// sum 4j + 2h + e of lane 4r + q is pixel 2r + h and filter 8q + 2j + e.
//
// ACTIVATIONS  a bit for each activation in use

#define MOST_FRAGMENTS 8
#define AHEAD 2  // fragments whose shortcut is loaded together
#define USES(kind) (ACTIVATIONS >> (kind) & 1)
#define LOG2_E 1.44269504f

INLINE void start_fragment(float *sums, float4 low, float4 high) {
    float bias[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    UNROLLED(i, 16) sums[i] = bias[i / 4 * 2 + i % 2];
}

INLINE void activate_fragment(STAGE_SPACE const Stage *s, float *sums) {
    if (USES(MISH) && s->activation == MISH) {
        UNROLLED(i, 16) {  // tanh(ln(1 + e)) = 1 - 2 / (e * (e + 2) + 2), which also holds for an infinite e
            float e = quick_exp2(LOG2_E * sums[i]);
            sums[i] *= 1.0f - 2.0f * quick_reciprocal(e * (e + 2.0f) + 2.0f);
        }
    } else if ((USES(SWISH) || USES(LOGISTIC)) && s->activation != SLOPED) {
        bool swish = s->activation == SWISH;
        UNROLLED(i, 16) sums[i] = (swish ? sums[i] : 1.0f) * quick_reciprocal(1.0f + quick_exp2(-LOG2_E * sums[i]));
    } else {
        UNROLLED(i, 16) sums[i] = fmax(sums[i], s->slope * sums[i]);
    }
}

INLINE global uint4 *chunk_of(global ushort *arena, View view, uint image, uint pixel, uint filter) {
    return (global uint4 *)(arena + (image + view.offset + pixel * view.pitch + filter));
}

INLINE uint4 max_chunks(uint4 a, uint4 b) {
    return (uint4)(max_halves(a.x, b.x), max_halves(a.y, b.y), max_halves(a.z, b.z), max_halves(a.w, b.w));
}

// Writes 16 pixels from `pixel` by 32 * count filters from `filter`.
INLINE void write_fragments(Warp warp, global ushort *arena, STAGE_SPACE const Stage *s, float *sums, int count,
                            uint pixel, uint pixels, uint filter) {
    uint lane = get_local_id(0) % 32, images[2], places[2];
    Place at[2];
    pixel += lane / 4 * 2, filter += lane % 4 * 8;
    UNROLLED(h, 2) {
        at[h] = place_of(s, pixel + h);
        images[h] = at[h].image * s->image_stride, places[h] = at[h].y * s->width + at[h].x;
    }
    uint4 residuals[AHEAD][2];
    UNROLLED(f, MOST_FRAGMENTS) if (f < count) {
        if (f % AHEAD == 0)  // several loads at once, since none may pass a store
            UNROLLED(i, AHEAD) UNROLLED(h, 2) if (f + i < count) {
                bool wanted = s->residual.pitch && pixel + h < pixels && filter + 32 * (f + i) < s->filters;
                residuals[i][h] = wanted ? chunk_of(arena, s->residual, images[h], places[h], filter)[4 * (f + i)] : (uint4)0;
            }
        float *v = sums + 16 * f;
        activate_fragment(s, v);
        if (s->residual.pitch)
            UNROLLED(h, 2) {
                uint4 r = residuals[f % AHEAD][h];
                float2 pairs[4] = {unpack_halves(r.x), unpack_halves(r.y), unpack_halves(r.z), unpack_halves(r.w)};
                UNROLLED(j, 4) v[4 * j + 2 * h] += pairs[j].x, v[4 * j + 2 * h + 1] += pairs[j].y;
            }
        uint4 chunks[2];
        bool wanted[2];
        UNROLLED(h, 2) {
            chunks[h] = (uint4)(pack_halves(v[2 * h], v[2 * h + 1]), pack_halves(v[2 * h + 4], v[2 * h + 5]),
                                pack_halves(v[2 * h + 8], v[2 * h + 9]), pack_halves(v[2 * h + 12], v[2 * h + 13]));
            wanted[h] = pixel + h < pixels && filter + 32 * f < s->filters;
            if (wanted[h] && s->output.pitch) chunk_of(arena, s->output, images[h], places[h], filter)[4 * f] = chunks[h];
        }
        if (s->upsampled.pitch)
            UNROLLED(h, 2) _Pragma("unroll 1") for (uint i = 0; i < 4 && wanted[h]; i++) {
                uint place = (2 * at[h].y + i / 2) * 2 * s->width + 2 * at[h].x + i % 2;
                chunk_of(arena, s->upsampled, images[h], place, filter)[4 * f] = chunks[h];
            }
        if (s->pooled.pitch) {  // the block's other two pixels are four lanes away
            uint4 mine = max_chunks(chunks[0], chunks[1]), other;
            other.x = from_lane(warp, mine.x, lane ^ 4), other.y = from_lane(warp, mine.y, lane ^ 4);
            other.z = from_lane(warp, mine.z, lane ^ 4), other.w = from_lane(warp, mine.w, lane ^ 4);
            uint place = at[0].y / 2 * s->across.value + at[0].x / 2;
            if (wanted[0] && lane % 8 < 4) chunk_of(arena, s->pooled, images[0], place, filter)[4 * f] = max_chunks(mine, other);
        }
    }
}

// Split-K: every split parks its sums, and the last to arrive adds them all in order, so results never vary.
// `parked` is this warp's [split][4 * count][32 lanes].
INLINE void park_sums(global float4 *parked, const float *sums, int count, uint split) {
    parked += split * count * 128 + get_local_id(0) % 32;
    UNROLLED(i, 4 * MOST_FRAGMENTS) if (i < 4 * count)
        parked[32 * i] = (float4)(sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]);
}

INLINE void add_parked_sums(global const float4 *parked, float *sums, int count, uint splits) {
    int together = count == 1 ? 6 : count == 2 ? 3 : 1;  // splits whose loads are in flight at once
    parked += get_local_id(0) % 32;
    UNROLLED(i, 16 * MOST_FRAGMENTS) if (i < 16 * count) sums[i] = 0.0f;
    _Pragma("unroll 1") for (uint split = 0; split < splits; split += together, parked += together * count * 128) {
        float4 loaded[24];
        UNROLLED(i, 24) if (i < together * 4 * count)
            loaded[i] = split + i / (4 * count) < splits ? parked[32 * i] : (float4)0.0f;
        UNROLLED(i, 24) if (i < together * 4 * count) {
            float *to = sums + i % (4 * count) * 4;
            to[0] += loaded[i].x, to[1] += loaded[i].y, to[2] += loaded[i].z, to[3] += loaded[i].w;
        }
    }
}
