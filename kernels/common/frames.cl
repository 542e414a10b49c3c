// Darknet's resize, from uint8 BGR, BGRA, grey or YUV 4:2:0 frames of any size to the network's RGB input.
//
// `upload` holds a FrameLayout for each image, and then their pixels. A frame is resized to `width` x `height` and
// put at (`left`, `top`) on a canvas of 0.5. That one rule gives stretching, letterboxing and a centre crop.
//
// CHANNELS  1, 3 or 4

typedef struct {
    uint start;  // of the pixels in `upload`
    int source_width, source_height, left, top, width, height;
    float step_x, step_y;
    int rgb;  // 1 if the host has already turned BGR into RGB
    // The rest is 0 unless the frame is in planes, of which `start` is Y's. See yolocl/graph/yuv.py.
    uint u_start, v_start;
    int luma_pitch, chroma_pitch;
    int black, luma_gain, red_from_v, green_from_u, green_from_v, blue_from_u;
} FrameLayout;

INLINE float4 read_pixel(global const uchar *p) {
    if (CHANNELS == 1) return (float4)(p[0], 0.0f, 0.0f, 0.0f);
    return (float4)(p[2], p[1], p[0], CHANNELS == 4 ? p[3] : 0);
}

INLINE float4 read_yuv(global const uchar *upload, FrameLayout f, int row, int column) {
    uint chroma = (uint)row / 2 * f.chroma_pitch + (uint)column / 2;
    int y = (upload[f.start + (uint)row * f.luma_pitch + column] - f.black) * f.luma_gain >> 13;
    int u = upload[f.u_start + chroma] - 128;
    int v = upload[f.v_start + chroma] - 128;
    int green = (u * f.green_from_u >> 13) + (v * f.green_from_v >> 13);
    int4 colour = (int4)(y + (v * f.red_from_v >> 13), y + green, y + (u * f.blue_from_u >> 13), 0);
    return convert_float4(clamp(colour, (int4)0, (int4)255));  // Oclgrind gets scalar bounds wrong
}

INLINE float4 sample(global const uchar *upload, FrameLayout f, int y, int x) {
#pragma OPENCL FP_CONTRACT OFF
    // Where a sample falls must be rounded exactly as Darknet rounds it.
    float at_x = x * f.step_x;
    float at_y = y * f.step_y;
    int column = min((int)at_x, f.source_width - 1);
    int row = min((int)at_y, f.source_height - 1);
    float right = at_x - floor(at_x);
    float down = at_y - floor(at_y);
    float up = 1.0f - down;
    if (x == f.width - 1) {
        column = f.source_width - 1;
        right = 0.0f;
    }
    // Darknet drops the last row's second term, even where rounding has left nearly all of the weight there.
    if (y == f.height - 1) down = 0.0f;
    int below = row + 1 < f.source_height;
    int next = column + 1 < f.source_width;
    float4 corners[4];
    if (CHANNELS == 3 && f.chroma_pitch) {
        UNROLLED(i, 4) corners[i] = read_yuv(upload, f, row + i / 2 * below, column + i % 2 * next);
    } else {
        global const uchar *first = upload + f.start + ((size_t)row * f.source_width + column) * CHANNELS;
        UNROLLED(i, 4) corners[i] = read_pixel(first + (i / 2 * below * f.source_width + i % 2 * next) * CHANNELS);
    }
    float4 upper = (1.0f - right) * corners[0] + right * corners[1];
    float4 lower = (1.0f - right) * corners[2] + right * corners[3];
    float4 value = (up * upper + down * lower) * (1.0f / 255.0f);
    return f.rgb ? value.zyxw : value;
}

INLINE float4 input_from_frame(global const uchar *upload, FrameLayout f, int y, int x) {
    bool covered = (uint)(y - f.top) < (uint)f.height && (uint)(x - f.left) < (uint)f.width;
    return covered ? sample(upload, f, y - f.top, x - f.left) : (float4)0.5f;
}
