// Pooling with large windows and few outputs, such as a global pool. One or more groups share each window.
//
// With several parts, a first launch leaves `partials` as [image][pixel][part][vector], and a second one, which has
// one part and `partial_count` set, combines them.
//
// KIND  MAXIMUM, MEAN or SUM

#include "common/tensor.cl"
#include "common/grid.cl"
#include "gpu/strips.cl"

enum { MAXIMUM, MEAN, SUM };

INLINE vec combine(vec a, vec b) { return KIND == MAXIMUM ? (b > a ? b : a) : a + b; }

COMMON_KERNEL large_pool(global stored *arena, Tensor in, Tensor out, Window window, global vec *partials,
                         int partial_count, Strips strips) {
    local vec shared[GROUP_SIZE];
    Place at = place_in(strips, out, GROUP_ID);
    uint image = get_global_id(1);
    uint vectors = out.span / VEC;
    uint pixel = image * out.height * out.width + at.rest;
    int top = (int)at.rest / out.width * window.stride_y - window.top;
    int left = (int)at.rest % out.width * window.stride_x - window.left;
    int height = max(min(top + window.height, in.height) - max(top, 0), 0);
    int width = max(min(left + window.width, in.width) - max(left, 0), 0);
    vec result = KIND == MAXIMUM ? -FLT_MAX : 0.0f;
    if (at.active && partial_count) {
        for (uint n = at.first; n < partial_count; n += at.step)
            result = combine(result, partials[(pixel * partial_count + n) * vectors + at.vector]);
    } else if (at.active) {
        global const stored *corner = arena + pixel_at(in, image, max(top, 0), max(left, 0)) + VEC * at.vector;
        _Pragma("unroll 4") for (uint n = at.first; n < height * width; n += at.step)
            result = combine(result, load(corner + (n / width * in.width + n % width) * in.pitch));
    }
    shared[get_local_id(0)] = result;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (at.row > 0 || !at.active) return;
    for (uint row = 1; row < strips.rows; row++) result = combine(result, shared[row * strips.lanes + at.lane]);
    if (strips.parts > 1) {
        partials[(pixel * strips.parts + at.part) * vectors + at.vector] = result;
    } else {
        if (KIND == MEAN) result /= (float)max(height * width, 1);
        store(arena + pixel_at(out, image, 0, at.rest) + VEC * at.vector, result);
    }
}
