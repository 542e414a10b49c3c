// Tensors of bytes, and the way from four filters' sums to their outputs. Every result is that of
// yolocl/quantization/reference.py, bit for bit.
//
// The offset and the pitch of such a tensor count bytes. Its image_stride counts the arena's floats.
//
// WIDE  1 if rescaling needs 64-bit products. Otherwise one fused multiply-add gives the same integer

typedef struct {
    Tensor output, pooled, upsampled, residual;
    int height, width;
    int table_step;  // from one filter's table to the next: 0 if they share one, and -1 if there is none
} Epilogue;

typedef struct {
    int4 bias;                 // for a shortcut, the weights of its two inputs, as shorts
    int4 gain, negative_gain;  // unless wide, the bits of gain * 2^-shift as a float
    int4 shift;
} FourGains;

typedef struct {
    int image, y, x;
} Place;

INLINE size_t byte_at(Tensor t, int image, int y, int x) {
    return 4 * (size_t)image * t.image_stride + (t.offset + (y * t.width + x) * t.pitch);
}

#define FOUR_AT(arena, t, image, y, x, channel) (*(global char4 *)((arena) + byte_at(t, image, y, x) + (channel)))

// Pixels are numbered through the batch. In a result that is pooled, each four of them are one 2x2 block.
INLINE Place place_of(Epilogue e, uint pixel) {
    int paired = e.pooled.span != 0;
    uint block = pixel >> 2 * paired;
    uint across = e.width >> paired;
    uint down = e.height >> paired;
    uint line = block / across;
    uint image = line / down;
    Place p = {image, (line - image * down) << paired, (block - line * across) << paired};
    p.y += pixel >> 1 & paired;
    p.x += pixel & paired;
    return p;
}

// Adding it to a float from -2^22 to 2^22 rounds that to the nearest integer, which is then in the lowest bits.
#define ROUNDER 12582912.0f

INLINE int4 saturated(float4 rounded) {
    return as_int4(clamp(rounded, ROUNDER - 127.0f, ROUNDER + 127.0f)) - as_int(ROUNDER);
}

INLINE int4 rescale(int4 total, global const FourGains *g) {
    int4 gain = total < 0 ? g->negative_gain : g->gain;
#if WIDE
    long4 shift = convert_long4(g->shift);
    return convert_int4(clamp((convert_long4(total) * convert_long4(gain) + ((long4)1 << shift >> 1)) >> shift, -127L, 127L));
#else
    return saturated(fma(convert_float4(total), as_float4(gain), (float4)ROUNDER));
#endif
}

// `gains` has the convolution's and then the shortcut's, for each four filters. Returns what is still to be pooled.
INLINE char4 finish(global char *arena, Epilogue e, global const FourGains *gains, global const char *tables, int4 sums,
                    Place p, int filter) {
    gains += filter / 2;
    int4 value = rescale(sums + gains->bias, gains);
    if (e.table_step >= 0) {
        int4 at = (value & 255) + (filter + (int4)(0, 1, 2, 3)) * e.table_step;
        value = (int4)(tables[at.x], tables[at.y], tables[at.z], tables[at.w]);
    }
    if (e.residual.span) {
        int4 other = convert_int4(FOUR_AT(arena, e.residual, p.image, p.y, p.x, filter));
        value = rescale(value * (gains[1].bias << 16 >> 16) + other * (gains[1].bias >> 16), gains + 1);
    }
    char4 bytes = convert_char4(value);
    if (e.output.span) FOUR_AT(arena, e.output, p.image, p.y, p.x, filter) = bytes;
    if (e.upsampled.span) ROLLED(i, 4) FOUR_AT(arena, e.upsampled, p.image, 2 * p.y + i / 2, 2 * p.x + i % 2, filter) = bytes;
    return bytes;
}
