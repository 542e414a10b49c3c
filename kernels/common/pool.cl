// Pooling over the window's pixels inside the image.
//
// KIND  MAXIMUM, MEAN or SUM

#include "common/tensor.cl"
#include "common/grid.cl"

enum { MAXIMUM, MEAN, SUM };

// A GPU asks for a square of pixels before it waits for any. Repeating one at the edge does not change a maximum.
#define SIDE (KIND == MAXIMUM && GROUP_SIZE > 1 ? 2 : 1)

COMMON_KERNEL pool(ARENA, Tensor in, Tensor out, Window window) {
    FOR_EACH_VECTOR(out) {
        int top = y * window.stride_y - window.top;
        int bottom = min(top + window.height, in.height);
        int left = x * window.stride_x - window.left;
        int right = min(left + window.width, in.width);
        top = max(top, 0);
        left = max(left, 0);
        vec result = KIND == MAXIMUM ? -FLT_MAX : 0.0f;
        for (int row = top; row < bottom; row += SIDE) {
            vec line = KIND == MAXIMUM ? -FLT_MAX : 0.0f;  // summing by rows keeps a large mean accurate
            for (int column = left; column < right; column += SIDE) UNROLLED(i, SIDE * SIDE) {
                uint at = pixel_at(in, image, min(row + i / SIDE, bottom - 1), min(column + i % SIDE, right - 1));
                vec value = load(arena + at + c);
                line = KIND == MAXIMUM ? (value > line ? value : line) : line + value;
            }
            result = KIND == MAXIMUM ? (line > result ? line : result) : result + line;
        }
        if (KIND == MEAN) result /= (float)max((bottom - top) * (right - left), 1);
        store(arena + pixel_at(out, image, y, x) + c, result);
    }
}
