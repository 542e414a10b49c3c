// From a convolution's sums to its outputs: requantisation, the activation's table, the shortcut, then up to three
// outputs. requantize() leaves a patch of bytes, and run_epilogue() does the rest while that is in the cache.
//
// The rule is (total * gain) >> shift, rounded half up. One fused multiply-add in float32 gives the same integer unless
// it can meet a tie, a total past 2^24 or a result below -2^23. The host knows that from the weights, and then asks for
// 64-bit products.

typedef struct {
    int place;  // of a VectorGains for each vector of filters
    int wide;   // 1 for 64-bit products
} Requantization;

typedef struct {
    ivec bias;                 // for a shortcut, the weights of its two inputs, as shorts
    ivec gain, negative_gain;  // unless wide, the bits of gain * 2^-shift as a float
    ivec shift;
} VectorGains;

typedef struct {
    Tensor output, pooled, upsampled, residual;
    int height, width;
    Requantization own, shortcut;
    int tables;  // none, one for all filters, or one for each
    int table;
} Epilogue;

typedef char element;
typedef bvec elements;
#define element_at bytes_at

#include "cpu/patch.cl"

// In the output if there is one, and otherwise in `scratch`.
INLINE OutputPatch placed(const Memory *memory, global const Epilogue *epilogue, OutputPatch p, global float *scratch) {
    if (epilogue->output.span) return patch_in(memory, epilogue->output, p);
    return patch_in_scratch(scratch, p);
}

NOINLINE ivec rescale_wide(ivec total, global const VectorGains *g) {
#define to_lvec JOIN(convert_long, VEC)
    JOIN(long, VEC) shift = to_lvec(g->shift);
    JOIN(long, VEC) product = to_lvec(total) * to_lvec(total < 0 ? g->negative_gain : g->gain);
    return to_ivec(clamp((product + ((JOIN(long, VEC))1 << shift >> 1)) >> shift, -127L, 127L));
}

// Not yet saturated. The negative gain is no larger than the other, so the larger product is the right one.
INLINE ivec rescale(ivec total, vec gain, vec negative_gain) {
    vec x = to_vec(total);
    return as_ivec(vmax(fma(x, gain, (vec)ROUNDER), fma(x, negative_gain, (vec)ROUNDER))) - as_int(ROUNDER);
}

INLINE global const VectorGains *gains_of(const Memory *memory, Requantization r, int vector) {
    return (global const VectorGains *)(memory->data + r.place) + vector;
}

// Runs `call` on a patch's vectors from `n` on, with `count` of them as a constant: four make a register of bytes.
#define IN_FOURS(vectors, call) \
    _Pragma("unroll") for (int count = 4, n = 0; count; count /= 2) \
        _Pragma("unroll 1") for (; n + count <= (vectors); n += count) call
#define EACH_OF_FOUR(i) UNROLLED_UP_TO(4, i, count)

INLINE void requantize_vectors(const int count, int n, global const VectorGains *restrict gains, OutputPatch p,
                               global const ivec *sums, long line) {
    ROLLED(y, p.height) {
        global const ivec *from = sums + y * line * p.vectors + n;
        global char *to = patch_at(p, y, 0) + n * VEC;
        global char *end = to + p.width * p.pitch;
        _Pragma("unroll 1") do {
            ivec v[4];
            EACH_OF_FOUR(i) {
                global const VectorGains *g = gains + n + i;
                v[i] = rescale(wrapping_add(from[i], g->bias), as_vec(g->gain), as_vec(g->negative_gain));
            }
            store_saturated(to, v, count);
            from += p.vectors;
            to += p.pitch;
        } while (to != end);
    }
}

// `sums` is [line][pixel][the patch's vectors], with `line` pixels from one line to the next.
NOINLINE void requantize(const Memory *memory, Requantization r, const OutputPatch *patch, global const ivec *sums,
                         long line) {
    OutputPatch p = *patch;
    global const VectorGains *gains = gains_of(memory, r, p.first);
    if (r.wide) {
        ROLLED(y, p.height) ROLLED(x, p.width) ROLLED(n, p.vectors) {
            ivec total = wrapping_add(sums[(y * line + x) * p.vectors + n], gains[n].bias);
            BYTES(patch_at(p, y, x) + n * VEC) = to_bvec(rescale_wide(total, gains + n));
        }
    } else {
        IN_FOURS(p.vectors, requantize_vectors(count, n, gains, p, sums, line));
    }
}

INLINE void look_up(const Memory *memory, global const Epilogue *epilogue, OutputPatch p) {
    long step = epilogue->tables > 1 ? TABLE_SIZE : 0;
    global const char *table = (global const char *)(memory->data + epilogue->table) + p.first * VEC * step;
    long channels = p.vectors * VEC;
    if (!step && p.pitch == channels) {  // a line is one run
        channels *= p.width;
        p.width = 1;
    }
    ROLLED(y, p.height) ROLLED(x, p.width) {
        global char *values = patch_at(p, y, x);
        if (step) ROLLED(c, channels) values[c] = table[c * step + (uchar)values[c]];
        else look_up_run(table, values, channels);
    }
}

INLINE ivec weighed(global const char *own, global const char *other, global const VectorGains *g) {
    return dot2(0, (to_ivec(BYTES(own)) & 0xFFFF) | to_ivec(BYTES(other)) << 16, g->bias);
}

INLINE void add_vectors(const int count, int n, global const VectorGains *restrict gains, OutputPatch p,
                        OutputPatch other) {
    ROLLED(y, p.height) ROLLED(x, p.width) {
        global char *to = patch_at(p, y, x) + n * VEC;
        global const char *from = patch_at(other, y, x) + n * VEC;
        ivec v[4];
        EACH_OF_FOUR(i) {
            global const VectorGains *g = gains + n + i;
            v[i] = rescale(weighed(to + i * VEC, from + i * VEC, g), as_vec(g->gain), as_vec(g->negative_gain));
        }
        store_saturated(to, v, count);
    }
}

INLINE void add_residual(const Memory *memory, global const Epilogue *epilogue, OutputPatch p) {
    OutputPatch other = patch_in(memory, epilogue->residual, p);
    global const VectorGains *gains = gains_of(memory, epilogue->shortcut, p.first);
    if (epilogue->shortcut.wide) {
        ROLLED(y, p.height) ROLLED(x, p.width) ROLLED(n, p.vectors) {
            global char *to = patch_at(p, y, x) + n * VEC;
            BYTES(to) = to_bvec(rescale_wide(weighed(to, patch_at(other, y, x) + n * VEC, gains + n), gains + n));
        }
    } else {
        IN_FOURS(p.vectors, add_vectors(count, n, gains, p, other));
    }
}

NOINLINE void run_epilogue(const Memory *memory, global const Epilogue *epilogue, const OutputPatch *patch) {
    OutputPatch p = *patch;
    if (epilogue->tables) look_up(memory, epilogue, p);
    if (epilogue->residual.span) add_residual(memory, epilogue, p);
    if (epilogue->pooled.span) write_pooled(memory, epilogue->pooled, p);
    if (epilogue->upsampled.span) write_upsampled(memory, epilogue->upsampled, p);
}
