// Maximum pooling, first down the window and then across it. An item is one line of the output.

typedef struct {
    Tensor in, out;
    Window window;
} Pool;

OUTLINE void pool_line(const Memory *memory, global const Pool *pool, uint item) {
    Tensor in = pool->in, out = pool->out;
    Window w = pool->window;
    int image = item / out.height, y = item % out.height, top = y * w.stride_y - w.top;
    global float *line = memory->own, *arena = memory->arena;
    ROLLED(x, in.width) EACH_VECTOR(c, out.span / VEC) {
        vec largest = -FLT_MAX;
        _Pragma("unroll 1") for (int i = most(top, 0); i < least(top + w.height, in.height); i++)
            largest = larger(load(arena + pixel_at(in, image, i, x) + c), largest);
        store(line + x * out.span + c, largest);
    }
    ROLLED(x, out.width) EACH_VECTOR(c, out.span / VEC) {
        int left = x * w.stride_x - w.left;
        vec largest = -FLT_MAX;
        _Pragma("unroll 1") for (int j = most(left, 0); j < least(left + w.width, in.width); j++)
            largest = larger(load(line + j * out.span + c), largest);
        store(arena + pixel_at(out, image, y, x) + c, largest);
    }
}
