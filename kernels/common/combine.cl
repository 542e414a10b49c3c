// Sums and products of two tensors that could not be fused into a convolution.

#include "common/tensor.cl"
#include "common/grid.cl"
#include "common/activations.cl"

// activate(f[0] * in + f[1] * other + f[2]), where `factors` is [3][span]. A larger `other` is read at every r-th
// pixel, and a smaller one is added to every r-th pixel. Where f[1] is zero, `other` may hold anything.
COMMON_KERNEL add(ARENA, Tensor in, Tensor out, Tensor other, global const vec *factors, float slope) {
    int skip = max(other.width / out.width, 1);
    int spread = max(out.width / other.width, 1);
    int vectors = out.span / VEC;
    FOR_EACH_VECTOR(out) {
        global const vec *f = factors + c / VEC;
        vec sum = f[0] * load(arena + pixel_at(in, image, y, x) + c) + f[2 * vectors];
        int row = y / spread * skip;
        int column = x / spread * skip;
        if (c < other.channels && y % spread == 0 && x % spread == 0 && contains(other, row, column)) {
            vec term = f[vectors] * load(arena + pixel_at(other, image, row, column) + c);
            sum += f[vectors] == 0.0f ? (vec)0.0f : term;
        }
        store(arena + pixel_at(out, image, y, x) + c, activate(sum, slope));
    }
}

// `other` may have a single pixel, or a single channel.
COMMON_KERNEL multiply(ARENA, Tensor in, Tensor out, Tensor other) {
    FOR_EACH_VECTOR(out) {
        global const stored *by = arena + pixel_at(other, image, min(y, other.height - 1), min(x, other.width - 1));
        vec factor = other.channels == 1 ? (vec)load1(by) : load(by + c);
        store(arena + pixel_at(out, image, y, x) + c, load(arena + pixel_at(in, image, y, x) + c) * factor);
    }
}
