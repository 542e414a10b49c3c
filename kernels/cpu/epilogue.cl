// A convolution's epilogue: the activation and the residual, then up to three outputs.
//
// A task leaves a patch of sums, with bias and slope applied, in the output tensor if it can and else in its scratch
// memory. run_epilogue() does the rest while the patch is in the cache. For most stages, nothing is left to do.

typedef struct {
    Tensor output, pooled, upsampled, residual;
    int height, width;
    Activation activation;
} Epilogue;

typedef float element;
typedef vec elements;
#define element_at(memory, t, image, y, x) ((memory)->arena + pixel_at(t, image, y, x))

#include "cpu/patch.cl"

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
