// Where a convolution's result goes: the curve and the shortcut, then up to three outputs.
//
// A task leaves a patch of sums, with bias and slope applied, in the output tensor if it can and else in its scratch
// memory. finish() does whatever remains while the patch is in the cache, which for most stages is nothing.

typedef struct {
    Tensor output, pooled, upsampled, residual;
    int height, width;
    Activation activation;
} Result;

typedef struct {
    int image, top, left, height, width;  // all even if the result is pooled
    int first, vectors;                   // of filters
    global float *values;
    long pitch, line_pitch;
} Patch;

// The patch's place in a tensor of the result's size.
INLINE Patch patch_in(const Memory *memory, Tensor t, Patch p) {
    p.values = memory->arena + pixel_at(t, p.image, p.top, p.left) + p.first * VEC;
    p.pitch = t.pitch, p.line_pitch = t.width * t.pitch;
    return p;
}

INLINE Patch patch_in_scratch(global float *scratch, Patch p) {
    p.values = scratch, p.pitch = p.vectors * VEC, p.line_pitch = p.width * p.pitch;
    return p;
}

INLINE global float *patch_at(Patch p, int y, int x) { return p.values + y * p.line_pitch + x * p.pitch; }

#define EACH_VECTOR(c, vectors) _Pragma("unroll 1") for (long c = 0; c < (vectors) * VEC; c += VEC)

INLINE void write_pooled(const Memory *memory, Tensor pooled, Patch p) {
    ROLLED(y, p.height / 2) {
        global float *to = memory->arena + pixel_at(pooled, p.image, p.top / 2 + y, p.left / 2) + p.first * VEC;
        ROLLED(x, p.width / 2) {
            global const float *above = patch_at(p, 2 * y, 2 * x), *below = above + p.line_pitch;
            EACH_VECTOR(c, p.vectors) {
                vec left = larger(load(above + c), load(below + c));
                store(to + c, larger(left, larger(load(above + p.pitch + c), load(below + p.pitch + c))));
            }
            to += pooled.pitch;
        }
    }
}

INLINE void write_upsampled(const Memory *memory, Tensor upsampled, Patch p) {
    ROLLED(y, 2 * p.height) ROLLED(x, 2 * p.width) {
        global float *to = memory->arena + pixel_at(upsampled, p.image, 2 * p.top + y, 2 * p.left + x) + p.first * VEC;
        EACH_VECTOR(c, p.vectors) store(to + c, load(patch_at(p, y / 2, x / 2) + c));
    }
}

OUTLINE void finish(const Memory *memory, global const Result *result, const Patch *patch) {
    Patch p = *patch, to = result->output.span ? patch_in(memory, result->output, p) : p;
    int curve = result->activation.curve;
    if (curve) ROLLED(y, p.height) apply_curve(curve, patch_at(p, y, 0), p.width, p.pitch, p.vectors, VEC);
    if (result->residual.span) {
        Patch other = patch_in(memory, result->residual, p);
        ROLLED(y, p.height) ROLLED(x, p.width) EACH_VECTOR(c, p.vectors)
            store(patch_at(to, y, x) + c, load(patch_at(p, y, x) + c) + load(patch_at(other, y, x) + c));
    } else if (to.values != p.values) {
        ROLLED(y, p.height) ROLLED(x, p.width) EACH_VECTOR(c, p.vectors)
            store(patch_at(to, y, x) + c, load(patch_at(p, y, x) + c));
    }
    if (result->pooled.span) write_pooled(memory, result->pooled, to);
    if (result->upsampled.span) write_upsampled(memory, result->upsampled, to);
}
