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

typedef struct {
    int image, y, x;
} Coord;

INLINE Coord coord_of(Epilogue e, uint pixel) {
    uint side = e.pooled.span ? 2 : 1;
    uint across = e.width / side;
    uint down = e.height / side;
    uint corner = e.pooled.span ? pixel % 4 : 0;
    uint block = e.pooled.span ? pixel / 4 : pixel;
    uint row = block / across;
    uint image = row / down;
    return (Coord){image, (row - image * down) * side + corner / 2, (block - row * across) * side + corner % 2};
}

// `sum` has its bias. Returns the finished value, for pooling.
INLINE vec run_epilogue(global stored *arena, Epilogue e, Coord at, int filter, vec sum) {
    vec value = activate(sum, e.slope);
    if (e.residual.span) value += load(arena + pixel_at(e.residual, at.image, at.y, at.x) + filter);
    if (e.output.span) store(arena + pixel_at(e.output, at.image, at.y, at.x) + filter, value);
    if (e.upsampled.span)
        ROLLED(i, 4) store(arena + pixel_at(e.upsampled, at.image, 2 * at.y + i / 2, 2 * at.x + i % 2) + filter, value);
    return value;
}

INLINE void write_pooled(global stored *arena, Epilogue e, Coord at, int filter, vec largest) {
    if (e.pooled.span) store(arena + pixel_at(e.pooled, at.image, at.y / 2, at.x / 2) + filter, largest);
}

// Four consecutive pixels, from a multiple of four.
INLINE void run_epilogue4(global stored *arena, Epilogue e, uint pixel, int filter, const vec *sums) {
    Coord first = coord_of(e, pixel);
    Coord at = first;
    vec largest = -FLT_MAX;
    UNROLLED(i, 4) if (pixel + i < e.pixels) {
        largest = fmax(largest, run_epilogue(arena, e, at, filter, sums[i]));
        if (e.pooled.span) {
            at.y = first.y + (i + 1) / 2;
            at.x = first.x + (i + 1) % 2;
        } else if (++at.x == e.width) {
            at.x = 0;
            if (++at.y == e.height) {
                at.y = 0;
                at.image++;
            }
        }
    }
    write_pooled(arena, e, first, filter, largest);
}
