// Sums and products of two tensors that could not be fused into a convolution.

#include "common/tensor.cl"
#include "common/grid.cl"

// factors is [3][channels]: of `in`, of `other`, and a constant. A larger `other` is read at every r-th pixel,
// and a smaller one is added to every r-th pixel.
COMMON_KERNEL add(global stored *arena, Tensor in, Tensor out, Tensor other, global const float *factors) {
    int skip = max(other.width / out.width, 1);
    int spread = max(out.width / other.width, 1);
    FOR_EACH_ELEMENT(out) {
        float sum = 0.0f;
        if (c < out.channels) {
            sum = factors[c] * load1(arena + pixel_at(in, image, y, x) + c) + factors[2 * out.channels + c];
            int row = y / spread * skip;
            int column = x / spread * skip;
            if (c < other.channels && y % spread == 0 && x % spread == 0 && contains(other, row, column))
                sum += factors[out.channels + c] * load1(arena + pixel_at(other, image, row, column) + c);
        }
        store1(arena + pixel_at(out, image, y, x) + c, sum);
    }
}

// `other` may have a single pixel, or a single channel.
COMMON_KERNEL multiply(global stored *arena, Tensor in, Tensor out, Tensor other) {
    FOR_EACH_VECTOR(out) {
        global const stored *by = arena + pixel_at(other, image, min(y, other.height - 1), min(x, other.width - 1));
        vec factor = other.channels == 1 ? (vec)load1(by) : load(by + c);
        store(arena + pixel_at(out, image, y, x) + c, load(arena + pixel_at(in, image, y, x) + c) * factor);
    }
}
