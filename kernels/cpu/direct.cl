// Direct convolution. A work-item computes ROWS pixels by VECTORS vectors of filters, in registers.
//
// Weights are [filter block][tap][channel][VECTORS], and a tap outside the image reads `zeros`.

#include "common/tensor.cl"
#include "common/activations.cl"

kernel __attribute__((reqd_work_group_size(1, 1, 1))) void direct(
    global float *arena, global const vec *weights, global const vec *bias, global const float *zeros, Tensor in,
    Window window, Tensor output, Tensor pooled, Tensor upsampled, Tensor residual, int height, int width, int depth,
    int group_vectors, float slope) {
    int blocks = (group_vectors + VECTORS - 1) / VECTORS, block = get_global_id(0), image = get_global_id(2);
    int group = block / blocks, first = block % blocks * VECTORS, side = pooled.span ? 2 : 1;
    int across = width / side, pixels = height / side * across, start = get_global_id(1) * ROWS;
    int y[ROWS], x[ROWS];
    ROLLED(corner, side * side) {
        ROLLED(m, ROWS) {
            int pixel = min(start + m, pixels - 1);
            y[m] = pixel / across * side + corner / 2, x[m] = pixel % across * side + corner % 2;
        }
        vec sum[ROWS][VECTORS], done[ROWS][VECTORS];
        UNROLLED(m, ROWS) UNROLLED(n, VECTORS) sum[m][n] = bias[block * VECTORS + n];
        global const vec *w = weights + (size_t)block * window.height * window.width * depth * VECTORS;
        ROLLED(i, window.height) ROLLED(j, window.width) {
            global const float *from[ROWS];
            UNROLLED(m, ROWS) {
                int row = y[m] * window.stride_y - window.top + i * window.dilation;
                int column = x[m] * window.stride_x - window.left + j * window.dilation;
                from[m] = contains(in, row, column) ? arena + pixel_at(in, image, row, column) + group * depth : zeros;
            }
            for (long c = 0; c < depth; c += 4, w += 4 * VECTORS)
                UNROLLED(k, 4) UNROLLED(m, ROWS) UNROLLED(n, VECTORS) sum[m][n] += from[m][c + k] * w[k * VECTORS + n];
        }
        UNROLLED(m, ROWS) UNROLLED(n, VECTORS) done[m][n] = sum[m][n];
        ROLLED(m, min(ROWS, pixels - start)) ROLLED(n, min(VECTORS, group_vectors - first)) {
            int c = (group * group_vectors + first + n) * VEC;
            vec value = activate(done[m][n], slope);
            if (residual.span) value += load(arena + pixel_at(residual, image, y[m], x[m]) + c);
            if (output.span) store(arena + pixel_at(output, image, y[m], x[m]) + c, value);
            if (upsampled.span)
                ROLLED(i, 4) store(arena + pixel_at(upsampled, image, 2 * y[m] + i / 2, 2 * x[m] + i % 2) + c, value);
            if (pooled.span) {
                global float *to = arena + pixel_at(pooled, image, y[m] / 2, x[m] / 2) + c;
                store(to, corner ? fmax(value, load(to)) : value);
            }
        }
    }
}
