// Where a convolution's result goes: bias, activation and shortcut, then up to three outputs.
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
} Result;

typedef struct {
    int image, y, x;
} Place;

INLINE Place place_of(Result r, uint pixel) {
    uint side = r.pooled.span ? 2 : 1, across = r.width / side, down = r.height / side;
    uint corner = r.pooled.span ? pixel % 4 : 0, block = r.pooled.span ? pixel / 4 : pixel;
    uint row = block / across, image = row / down;
    return (Place){image, (row - image * down) * side + corner / 2, (block - row * across) * side + corner % 2};
}

// `sum` has its bias. Returns the finished value, for pooling.
INLINE vec write_result(global stored *arena, Result r, Place at, int filter, vec sum) {
    vec value = activate(sum, r.slope);
    if (r.residual.span) value += load(arena + pixel_at(r.residual, at.image, at.y, at.x) + filter);
    if (r.output.span) store(arena + pixel_at(r.output, at.image, at.y, at.x) + filter, value);
    if (r.upsampled.span)
        ROLLED(i, 4) store(arena + pixel_at(r.upsampled, at.image, 2 * at.y + i / 2, 2 * at.x + i % 2) + filter, value);
    return value;
}

INLINE void write_pooled(global stored *arena, Result r, Place at, int filter, vec largest) {
    if (r.pooled.span) store(arena + pixel_at(r.pooled, at.image, at.y / 2, at.x / 2) + filter, largest);
}

// Four consecutive pixels, from a multiple of four.
INLINE void write_four(global stored *arena, Result r, uint pixel, int filter, const vec *sums) {
    Place first = place_of(r, pixel), at = first;
    vec largest = -FLT_MAX;
    UNROLLED(i, 4) if (pixel + i < r.pixels) {
        largest = fmax(largest, write_result(arena, r, at, filter, sums[i]));
        if (r.pooled.span) at.y = first.y + (i + 1) / 2, at.x = first.x + (i + 1) % 2;
        else if (++at.x == r.width && (at.x = 0, ++at.y == r.height)) at.y = 0, at.image++;
    }
    write_pooled(arena, r, first, filter, largest);
}
