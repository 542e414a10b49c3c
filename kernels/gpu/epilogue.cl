// A convolution's epilogue: the activation and the residual, then up to three outputs.
//
// Pixels are numbered through the whole batch. With a pooled output they go by 2x2 blocks instead of by rows, so that
// four consecutive ones, which one work-item holds, make one pooled pixel.

typedef struct {
    Tensor output, pooled, upsampled, residual;
    int height, width;
    int pixels;   // of the whole batch
    int filters;  // of one group, with padding
    float slope;
    int unused[3];
} Epilogue;

// Mesa keeps a struct in private memory once it passes to or from a function, even by pointer. So a coordinate is a
// vector, and whatever needs the Epilogue `e` is a macro.
typedef int3 Coord;  // x, y, and the image as z

INLINE Coord coord_of(uint pixel, int height, int width, bool pooled) {
    uint side = pooled ? 2 : 1;
    uint across = width / side;
    uint down = height / side;
    uint corner = pooled ? pixel % 4 : 0;
    uint block = pooled ? pixel / 4 : pixel;
    uint row = block / across;
    uint image = row / down;
    return (Coord)((block - row * across) * side + corner % 2, (row - image * down) * side + corner / 2, image);
}

#define COORD_OF(e, pixel) coord_of(pixel, e.height, e.width, e.pooled.span)

// `value` is a variable that holds the sum with its bias. It is left finished, for pooling.
#define RUN_EPILOGUE(arena, e, at, filter, value) { \
        value = activate(value, e.slope); \
        if (e.residual.span) value += load(arena + pixel_at(e.residual, at.z, at.y, at.x) + (int)(filter)); \
        WRITE_RESULT(arena, e, at, filter, value); \
    }

#define WRITE_RESULT(arena, e, at, filter, value) { \
        if (e.output.span) store(arena + pixel_at(e.output, at.z, at.y, at.x) + (int)(filter), value); \
        if (e.upsampled.span) { \
            global stored *upper = arena + pixel_at(e.upsampled, at.z, 2 * at.y, 2 * at.x) + (int)(filter); \
            global stored *lower = upper + e.upsampled.width * e.upsampled.pitch; \
            store(upper, value); \
            store(upper + e.upsampled.pitch, value); \
            store(lower, value); \
            store(lower + e.upsampled.pitch, value); \
        } \
    }

#define WRITE_POOLED(arena, e, at, filter, largest) { \
        if (e.pooled.span) store(arena + pixel_at(e.pooled, at.z, at.y / 2, at.x / 2) + (int)(filter), largest); \
    }

// Four consecutive pixels, from a multiple of four. `four` is an array of their sums.
#define RUN_EPILOGUE4(arena, e, pixel, filter, four) { \
        Coord first = COORD_OF(e, pixel); \
        Coord at = first; \
        vec largest = -FLT_MAX; \
        UNROLLED(nth, 4) if (pixel + nth < e.pixels) { \
            RUN_EPILOGUE(arena, e, at, filter, four[nth]); \
            largest = fmax(largest, four[nth]); \
            if (e.pooled.span) { \
                at.y = first.y + (nth + 1) / 2; \
                at.x = first.x + (nth + 1) % 2; \
            } else if ((at.x += 1) == e.width) { \
                at.x = 0; \
                if ((at.y += 1) == e.height) { \
                    at.y = 0; \
                    at.z += 1; \
                } \
            } \
        } \
        WRITE_POOLED(arena, e, first, filter, largest); \
    }
