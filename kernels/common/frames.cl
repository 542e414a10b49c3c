// Darknet's resize, from uint8 BGR, BGRA or grey frames of any size to the network's RGB input.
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
    int unused[2];
} FrameLayout;

INLINE float4 read_pixel(global const uchar *p) {
    if (CHANNELS == 1) return (float4)(p[0], 0.0f, 0.0f, 0.0f);
    return (float4)(p[2], p[1], p[0], CHANNELS == 4 ? p[3] : 0);
}

INLINE float4 sample(global const uchar *pixels, FrameLayout f, int y, int x) {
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
    global const uchar *above = pixels + ((size_t)row * f.source_width + column) * CHANNELS;
    global const uchar *below = above + (row + 1 < f.source_height ? f.source_width * CHANNELS : 0);
    int next = column + 1 < f.source_width ? CHANNELS : 0;
    float4 upper = (1.0f - right) * read_pixel(above) + right * read_pixel(above + next);
    float4 lower = (1.0f - right) * read_pixel(below) + right * read_pixel(below + next);
    float4 value = (up * upper + down * lower) * (1.0f / 255.0f);
    return f.rgb ? value.zyxw : value;
}

INLINE float4 input_from_frame(global const uchar *upload, FrameLayout f, int y, int x) {
    bool covered = (uint)(y - f.top) < (uint)f.height && (uint)(x - f.left) < (uint)f.width;
    return covered ? sample(upload + f.start, f, y - f.top, x - f.left) : (float4)0.5f;
}
