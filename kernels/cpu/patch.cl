// A patch of a convolution's output, and its pooled and upsampled copies. Each number format first defines:
//
// element     a feature map's type
// element_at  a pixel's address in the arena
// elements    a vector of VEC of them

typedef struct {
    int image, top, left, height, width;  // all even if the result is pooled
    int first, vectors;                   // of filters
    global element *values;
    long pitch, line_pitch;
} OutputPatch;

#define ELEMENTS(address) (*(global elements *)(address))

INLINE elements larger(elements a, elements b) { return a > b ? a : b; }

// The patch's place in a tensor of the result's size.
INLINE OutputPatch patch_in(const Memory *memory, Tensor t, OutputPatch p) {
    p.values = element_at(memory, t, p.image, p.top, p.left) + p.first * VEC;
    p.pitch = t.pitch;
    p.line_pitch = t.width * p.pitch;
    return p;
}

INLINE OutputPatch patch_in_scratch(global float *scratch, OutputPatch p) {
    p.values = (global element *)scratch;
    p.pitch = p.vectors * VEC;
    p.line_pitch = p.width * p.pitch;
    return p;
}

INLINE global element *patch_at(OutputPatch p, long y, long x) { return p.values + y * p.line_pitch + x * p.pitch; }

INLINE void write_pooled(const Memory *memory, Tensor pooled, OutputPatch p) {
    ROLLED(y, p.height / 2) {
        global element *to = element_at(memory, pooled, p.image, p.top / 2 + y, p.left / 2) + p.first * VEC;
        ROLLED(x, p.width / 2) {
            global const element *above = patch_at(p, 2 * y, 2 * x);
            global const element *below = above + p.line_pitch;
            EACH_VECTOR(c, p.vectors) {
                elements left = larger(ELEMENTS(above + c), ELEMENTS(below + c));
                ELEMENTS(to + c) = larger(left, larger(ELEMENTS(above + p.pitch + c), ELEMENTS(below + p.pitch + c)));
            }
            to += pooled.pitch;
        }
    }
}

INLINE void write_upsampled(const Memory *memory, Tensor upsampled, OutputPatch p) {
    ROLLED(y, 2 * p.height) ROLLED(x, 2 * p.width) {
        global element *to = element_at(memory, upsampled, p.image, 2 * p.top + y, 2 * p.left + x) + p.first * VEC;
        EACH_VECTOR(c, p.vectors) ELEMENTS(to + c) = ELEMENTS(patch_at(p, y / 2, x / 2) + c);
    }
}
