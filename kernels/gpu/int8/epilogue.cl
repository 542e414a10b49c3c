// Tensors of bytes, and the way from four filters' sums to their outputs. Every result is that of
// yolocl/quantization/reference.py, bit for bit.
//
// The offset and the pitch of such a tensor count bytes. Its image_stride counts the arena's floats.
//
// WIDE               1 if rescaling needs 64-bit products. Otherwise one fused multiply-add gives the same integer
// TABLE_STEP, HAS_*  optional: what the Epilogue `e` holds, as constants. Without them one program serves all layers

#ifndef TABLE_STEP
#define TABLE_STEP e.table_step
#define HAS_OUTPUT (e.output.span != 0)
#define HAS_POOLED (e.pooled.span != 0)
#define HAS_UPSAMPLED (e.upsampled.span != 0)
#define HAS_RESIDUAL (e.residual.span != 0)
#endif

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
    return 4 * (size_t)((uint)image * t.image_stride) + (t.offset + (y * t.width + x) * t.pitch);
}

#define FOUR_AT(arena, t, image, y, x, channel) (*(global char4 *)((arena) + byte_at(t, image, y, x) + (channel)))
#define STORE_FOUR(arena, t, image, y, x, channel, values) \
    (*(global int *)&FOUR_AT(arena, t, image, y, x, channel) = as_int(convert_char4(values)))

// Pixels are numbered through the batch. In a result that is pooled, each four of them are one 2x2 block.
INLINE Place place_of(Epilogue e, uint pixel) {
    int paired = HAS_POOLED;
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

// A result is the lowest byte of its int. The other bytes may hold the ROUNDER, which keeps the results' order.
INLINE int4 saturated(float4 rounded) { return as_int4(clamp(rounded, ROUNDER - 127.0f, ROUNDER + 127.0f)); }

// The negative gain is no larger than the other, so the larger product is the right one.
INLINE int4 rescale(int4 total, int4 gain, int4 negative_gain, int4 shift) {
#if WIDE
    long4 product = convert_long4(total) * convert_long4(total < 0 ? negative_gain : gain);
    long4 by = convert_long4(shift);
    return convert_int4(clamp((product + ((long4)1 << by >> 1)) >> by, -127L, 127L));
#else
    float4 x = convert_float4(total);
    return saturated(fmax(fma(x, as_float4(gain), (float4)ROUNDER), fma(x, as_float4(negative_gain), (float4)ROUNDER)));
#endif
}

#define RESCALE(total, g) rescale(total, (g).gain, (g).negative_gain, (g).shift)

// Takes a rescaled sum through the table and the shortcut to its outputs, and returns what is still to be pooled.
// `gains` has the convolution's and then the shortcut's, for each four filters. `pixel` counts through one image.
INLINE int4 finish(global char *arena, Epilogue e, global const FourGains *gains, global const char *tables, int4 value,
                   int image, uint pixel, int filter) {
    if (TABLE_STEP >= 0) {
        uint4 at = as_uint4((value & 255) + (filter + (int4)(0, 1, 2, 3)) * TABLE_STEP);
        value = (int4)(tables[at.x], tables[at.y], tables[at.z], tables[at.w]);
    }
    if (HAS_RESIDUAL) {
        gains += filter / 2 + 1;
        int4 other = convert_int4(FOUR_AT(arena, e.residual, image, 0, pixel, filter));
        value = RESCALE((value << 24 >> 24) * (gains->bias << 16 >> 16) + other * (gains->bias >> 16), *gains);
    }
    if (HAS_OUTPUT) STORE_FOUR(arena, e.output, image, 0, pixel, filter, value);
    if (HAS_UPSAMPLED) ROLLED(i, 4) {
        int y = pixel / e.width;
        STORE_FOUR(arena, e.upsampled, image, 2 * y + i / 2, 2 * (pixel - y * e.width) + i % 2, filter, value);
    }
    return value;
}
