// Fills the input tensor from an upload of frames. VEC is 4.

#include "common/tensor.cl"
#include "common/grid.cl"
#include "common/frames.cl"

#if GROUP_SIZE == 1 && CHANNELS == 3
typedef struct __attribute__((packed)) {
    uint bytes;
} UnalignedUint;  // at any address

// A CPU's way through most of a row, with the same arithmetic as sample(): it converts a pixel and the byte after it
// in one instruction. It stops short of the frame's last columns, and returns the column that it has reached.
INLINE int resize_most_of_row(global stored *to, int pitch, global const uchar *upload, FrameLayout f, int y) {
#pragma OPENCL FP_CONTRACT OFF
    float at_y = y * f.step_y;
    float down = at_y - floor(at_y);
    float up = 1.0f - down;
    if (y == f.height - 1) down = 0.0f;
    int row = min((int)at_y, f.source_height - 1);
    int x = 0;
    global const uchar *above = upload + f.start + (size_t)row * f.source_width * 3;
    global const uchar *below = above + (row + 1 < f.source_height ? f.source_width * 3 : 0);
    for (; x < f.width - 1 && (int)(x * f.step_x) + 2 < f.source_width; x++, to += pitch) {
        long column = (int)(x * f.step_x);
        float right = x * f.step_x - column;
#define PIXEL(line, i) convert_float4(as_uchar4(((global const UnalignedUint *)(line + 3 * (column + i)))->bytes))
        float4 upper = (1.0f - right) * PIXEL(above, 0) + right * PIXEL(above, 1);
        float4 lower = (1.0f - right) * PIXEL(below, 0) + right * PIXEL(below, 1);
        store(to, (up * upper + down * lower).zyxw * (float4)((float3)(1.0f / 255.0f), 0.0f));
    }
    return x;
}

COMMON_KERNEL resize(global stored *arena, Tensor out, global const uchar *upload) {
    int image = get_global_id(1);
    int y = get_global_id(0);
    int done = 0;
    FrameLayout f = ((global const FrameLayout *)upload)[image];
    global stored *row = arena + pixel_at(out, image, y, 0);
    int left = f.left;
    if ((uint)(y - f.top) < (uint)f.height && left >= 0 && left + f.width <= out.width && !f.rgb && !f.chroma_pitch)
        done = resize_most_of_row(row + left * out.pitch, out.pitch, upload, f, y - f.top);
    for (int i = 0; i < out.width - done; i++) {
        int x = i < left ? i : i + done;
        store(row + x * out.pitch, input_from_frame(upload, f, y, x));
    }
    for (int padding = 4; padding < out.span; padding += 4)
        for (int x = 0; x < out.width; x++) store(row + x * out.pitch + padding, (float4)0.0f);
}
#else
COMMON_KERNEL resize(global stored *arena, Tensor out, global const uchar *upload) {
    FrameLayout f = ((global const FrameLayout *)upload)[get_global_id(1)];
    FOR_EACH_PIXEL(out) {
        global stored *to = arena + pixel_at(out, image, y, x);
        store(to, input_from_frame(upload, f, y, x));
        for (int padding = 4; padding < out.span; padding += 4) store(to + padding, (float4)0.0f);
    }
}
#endif
