// Between the arena's NHWC feature maps and the float NCHW arrays of the Python interface.

#include "common/tensor.cl"
#include "common/grid.cl"

#if GROUP_SIZE == 1 && !HALF
// A CPU moves four channels of four pixels at once. Work-items share the pixels on the way in, and the channels on the
// way out, so that each writes one run of memory.

typedef float4 unaligned_float4 __attribute__((aligned(4)));

INLINE void transpose(float4 *v) {
    float4 a = (float4)(v[0].even, v[1].even);
    float4 b = (float4)(v[0].odd, v[1].odd);
    float4 c = (float4)(v[2].even, v[3].even);
    float4 d = (float4)(v[2].odd, v[3].odd);
    v[0] = (float4)(a.even, c.even);
    v[1] = (float4)(b.even, d.even);
    v[2] = (float4)(a.odd, c.odd);
    v[3] = (float4)(b.odd, d.odd);
}

COMMON_KERNEL from_nchw(global float *arena, Tensor out, global const float *nchw) {
    long image = get_global_id(1);
    long y = get_global_id(0);
    long pixels = out.height * out.width;
    long x;
    for (int c = 0; c < out.span; c += 4) {
        global const float *from = nchw + (image * out.channels + c) * pixels + y * out.width;
        global float *to = arena + pixel_at(out, image, y, 0) + c;
        for (x = 0; x + 4 <= out.width; x += 4) {
            float4 v[4];
            UNROLLED(i, 4) v[i] = c + i < out.channels ? *(global unaligned_float4 *)(from + i * pixels + x) : 0.0f;
            transpose(v);
            UNROLLED(i, 4) *(global unaligned_float4 *)(to + (x + i) * out.pitch) = v[i];
        }
        for (; x < out.width; x++)
            UNROLLED(i, 4) to[x * out.pitch + i] = c + i < out.channels ? from[i * pixels + x] : 0.0f;
    }
}

COMMON_KERNEL to_nchw(global const float *arena, Tensor in, global float *nchw) {
    long image = get_global_id(1);
    long item = get_global_id(0);
    long pixels = in.height * in.width;
    long p;
    int lines = (in.channels + 15) / 16;
    int end = min((int)(lines * (item + 1) / in.height) * 16, in.channels);
    for (int first = lines * item / in.height * 16; first < end; first += 16)  // a cache line of each pixel
        for (long start = 0; start < pixels; start += 64)
            for (int c = first; c < min(first + 16, end); c += 4) {
                global const float *from = arena + pixel_at(in, image, 0, 0) + c;
                global float *to = nchw + (image * in.channels + c) * pixels;
                long stop = min(start + 64, pixels);
                for (p = start; p + 4 <= stop; p += 4) {
                    float4 v[4];
                    UNROLLED(i, 4) v[i] = *(global unaligned_float4 *)(from + (p + i) * in.pitch);
                    transpose(v);
                    UNROLLED(i, 4) if (c + i < end) *(global unaligned_float4 *)(to + i * pixels + p) = v[i];
                }
                for (; p < stop; p++) UNROLLED(i, 4) if (c + i < end) to[i * pixels + p] = from[p * in.pitch + i];
            }
}
#else
COMMON_KERNEL from_nchw(global stored *arena, Tensor out, global const float *nchw) {
    size_t pixels = out.height * out.width;
    FOR_EACH(out, out.span, 4) {
        global const float *from = nchw + ((size_t)image * out.channels + c) * pixels + y * out.width + x;
        UNROLLED(i, 4)
            store1(arena + pixel_at(out, image, y, x) + c + i, c + i < out.channels ? from[i * pixels] : 0.0f);
    }
}

COMMON_KERNEL to_nchw(global const stored *arena, Tensor in, global float *nchw) {
    size_t pixels = in.height * in.width;
    FOR_EACH(in, in.span, 4) {
        global float *to = nchw + ((size_t)image * in.channels + c) * pixels + y * in.width + x;
        UNROLLED(i, 4) if (c + i < in.channels) to[i * pixels] = load1(arena + pixel_at(in, image, y, x) + c + i);
    }
}
#endif
