// What the kernels for depthwise and grouped layers share.
//
// Each takes its sizes and activations as one struct, `given`, and reads them through SIZES. A GPU gets a program for
// each struct, in which they are constants and the loops unroll. Other devices compile slowly, and get one for all.
//
// SIZES  if defined, the struct as an initialiser

#ifdef SIZES
#define CONSTANT_SIZES 1
#define EACH_TAP UNROLLED
#else
#define SIZES given
#define CONSTANT_SIZES 0
#define EACH_TAP ROLLED
#endif

#define MAX_RUN 4  // a run is the pixels, one below the other, that a work-item makes: their windows overlap
#define EACH_OF_RUN(r, run) UNROLLED(r, MAX_RUN) if (r < (run))

#include "common/functions.cl"

typedef struct {
    int function;
    float slope;
} Activation;

INLINE vec apply(Activation activation, vec x) {
    if (activation.function == LINEAR) return fmax(x, activation.slope * x);
    if (activation.function == MISH) return act_mish(x);
    return (activation.function == SWISH ? x : (vec)1.0f) * act_logistic(x);
}

// Zero outside the image. The load has no condition, so the compiler merges those that the pixels of a run share.
INLINE vec load_padded(global const stored *arena, Tensor t, int image, int y, int x, int channel) {
    uint at = pixel_at(t, image, max(min(y, t.height - 1), 0), max(min(x, t.width - 1), 0)) + channel;
    stored_vec value = *(global const stored_vec *)(arena + at);
    return widen(contains(t, y, x) ? value : (stored_vec)0);
}

// Four pixels by four filters, over four channels. `weights` has a row of `pitch` vectors for each channel.
INLINE void multiply_add(vec *sums, const vec *pixels, global const vec *weights, int pitch) {
    vec w[4];
    UNROLLED(k, 4) w[k] = weights[k * pitch];
    UNROLLED(m, 4) {
        sums[m] += pixels[m].x * w[0];
        sums[m] += pixels[m].y * w[1];
        sums[m] += pixels[m].z * w[2];
        sums[m] += pixels[m].w * w[3];
    }
}
