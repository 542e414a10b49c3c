// A convolution's epilogue: the activation and the residual, then up to three outputs.
//
// A task leaves a patch of sums, with bias and slope applied, in the output tensor if it can and else in its scratch
// memory. run_epilogue() does the rest while the patch is in the cache. For most stages, nothing is left to do.

typedef struct {
    Tensor output, pooled, upsampled, residual;
    int height, width;
    Activation activation;
} Epilogue;

typedef struct {
    int image, top, left, height, width;  // all even if the result is pooled
    int first, vectors;                   // of filters
    global float *values;
    long pitch, line_pitch;
} OutputPatch;

// The patch's place in a tensor of the result's size.
INLINE OutputPatch patch_in(const Memory *memory, Tensor t, OutputPatch p) {
    p.values = memory->arena + pixel_at(t, p.image, p.top, p.left) + p.first * VEC;
    p.pitch = t.pitch;
    p.line_pitch = t.width * t.pitch;
    return p;
}

INLINE OutputPatch patch_in_scratch(global float *scratch, OutputPatch p) {
    p.values = scratch;
    p.pitch = p.vectors * VEC;
    p.line_pitch = p.width * p.pitch;
    return p;
}

INLINE global float *patch_at(OutputPatch p, int y, int x) { return p.values + y * p.line_pitch + x * p.pitch; }

INLINE void write_pooled(const Memory *memory, Tensor pooled, OutputPatch p) {
    ROLLED(y, p.height / 2) {
        global float *to = memory->arena + pixel_at(pooled, p.image, p.top / 2 + y, p.left / 2) + p.first * VEC;
        ROLLED(x, p.width / 2) {
            global const float *above = patch_at(p, 2 * y, 2 * x);
            global const float *below = above + p.line_pitch;
            EACH_VECTOR(c, p.vectors) {
                vec left = vmax(load(above + c), load(below + c));
                store(to + c, vmax(left, vmax(load(above + p.pitch + c), load(below + p.pitch + c))));
            }
            to += pooled.pitch;
        }
    }
}

INLINE void write_upsampled(const Memory *memory, Tensor upsampled, OutputPatch p) {
    ROLLED(y, 2 * p.height) ROLLED(x, 2 * p.width) {
        global float *to = memory->arena + pixel_at(upsampled, p.image, 2 * p.top + y, 2 * p.left + x) + p.first * VEC;
        EACH_VECTOR(c, p.vectors) store(to + c, load(patch_at(p, y / 2, x / 2) + c));
    }
}

NOINLINE void run_epilogue(const Memory *memory, global const Epilogue *epilogue, const OutputPatch *patch) {
    OutputPatch p = *patch;
    OutputPatch to = epilogue->output.span ? patch_in(memory, epilogue->output, p) : p;
    int function = epilogue->activation.function;
    if (function) ROLLED(y, p.height) apply_activation(function, patch_at(p, y, 0), p.width, p.pitch, p.vectors, VEC);
    if (epilogue->residual.span) {
        OutputPatch other = patch_in(memory, epilogue->residual, p);
        ROLLED(y, p.height) ROLLED(x, p.width) EACH_VECTOR(c, p.vectors)
            store(patch_at(to, y, x) + c, load(patch_at(p, y, x) + c) + load(patch_at(other, y, x) + c));
    } else if (to.values != p.values) {
        ROLLED(y, p.height) ROLLED(x, p.width) EACH_VECTOR(c, p.vectors)
            store(patch_at(to, y, x) + c, load(patch_at(p, y, x) + c));
    }
    if (epilogue->pooled.span) write_pooled(memory, epilogue->pooled, to);
    if (epilogue->upsampled.span) write_upsampled(memory, epilogue->upsampled, to);
}
