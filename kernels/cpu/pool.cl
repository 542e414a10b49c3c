// Maximum pooling, first down the window and then across it. An item is one line of the output.

typedef struct {
    Tensor source, output;
    Window window;
} PoolArgs;

NOINLINE void pool_line(const Memory *memory, global const PoolArgs *pool, uint item) {
    Tensor in = pool->source;
    Tensor out = pool->output;
    Window w = pool->window;
    int image = item / out.height;
    int y = item % out.height;
    int top = y * w.stride_y - w.top;
    global float *line = memory->own;
    global float *arena = memory->arena;
    ROLLED(x, in.width) EACH_VECTOR(c, out.span / VEC) {
        vec largest = -FLT_MAX;
        _Pragma("unroll 1") for (int i = imax(top, 0); i < imin(top + w.height, in.height); i++)
            largest = vmax(load(arena + pixel_at(in, image, i, x) + c), largest);
        store(line + x * out.span + c, largest);
    }
    ROLLED(x, out.width) EACH_VECTOR(c, out.span / VEC) {
        int left = x * w.stride_x - w.left;
        vec largest = -FLT_MAX;
        _Pragma("unroll 1") for (int j = imax(left, 0); j < imin(left + w.width, in.width); j++)
            largest = vmax(load(line + j * out.span + c), largest);
        store(arena + pixel_at(out, image, y, x) + c, largest);
    }
}
