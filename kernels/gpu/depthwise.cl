// Depthwise convolution, and the first half of a squeeze-and-excitation block. excite.cl has the second.
//
// The block's pool and its first connected layer are both linear. So each group puts the sums of its own pixels and
// channels through that layer, and leaves only its share of the hidden values, as `shares` [image][group][hidden].
//
//   weights  [tap][vector], then the biases      squeeze  [vector of channels][hidden]
//
// CONVOLVES  the layer's `convolves`: 0 to squeeze `in` as it is
// SQUEEZES   1 if it has hidden values

#include "common/tensor.cl"
#include "common/grid.cl"
#include "common/activations.cl"
#include "gpu/layer.cl"
#include "gpu/strips.cl"

typedef struct {
    Window window;
    Activation activation;
    int run, hidden, convolves;
    int unused[3];
} Layer;

// The rows that a run's windows may span, to be held in registers. Intel's GPUs would spill more than eight.
#ifdef __NV_CL_C_VERSION
#define MAX_ROWS 16
#else
#define MAX_ROWS 8
#endif

INLINE int rows_under(Layer layer) {
    return (layer.run - 1) * layer.window.stride_y + (layer.window.height - 1) * layer.window.dilation + 1;
}

// Adds up the windows of a run from (top, left), one column after another. Each column is loaded in the turn before its
// own: NVIDIA's assembler otherwise saves registers by waiting for one pixel before it asks for the next.
INLINE void add_columns(vec *sums, global const stored *arena, Tensor in, global const vec *weights, int vectors,
                        Layer layer, int image, int top, int left, int vector) {
    Window window = layer.window;
    stored_vec pixels[MAX_ROWS];
    vec taps[MAX_ROWS];
#define LOAD_COLUMN(j) \
    UNROLLED(i, MAX_ROWS) { \
        int x = left + (j) * window.dilation; \
        global const stored *from = arena + (pixel_at(in, image, top + i, x) + VEC * vector); \
        if (i < rows_under(layer)) pixels[i] = contains(in, top + i, x) ? *(global const stored_vec *)from : 0; \
        if (i < window.height) taps[i] = weights[(i * window.width + (j)) * vectors]; \
    }
#define ADD_COLUMN() \
    EACH_TAP(i, window.height) EACH_OF_RUN(r, layer.run) \
        sums[r] += taps[i] * widen(pixels[r * window.stride_y + i * window.dilation])
    LOAD_COLUMN(0);
    ROLLED(j, window.width - 1) {
        ADD_COLUMN();
        LOAD_COLUMN(j + 1);
    }
    ADD_COLUMN();
}

// Writes the run from (y, x), and returns its sum.
INLINE vec convolve_run(global stored *arena, Tensor in, Tensor out, global const vec *weights, Layer layer,
                        int image, int y, int x, int vector) {
    Window window = layer.window;
    int vectors = out.span / VEC;
    int top = y * window.stride_y - window.top;
    int left = x * window.stride_x - window.left;
    vec sums[MAX_RUN];
    vec total = 0.0f;
    EACH_OF_RUN(r, layer.run) sums[r] = weights[window.height * window.width * vectors + vector];
    if (CONSTANT_SIZES && rows_under(layer) <= MAX_ROWS) {
        add_columns(sums, arena, in, weights + vector, vectors, layer, image, top, left, vector);
    } else {
        ROLLED(j, window.width) EACH_TAP(i, window.height) {
            vec w = weights[(i * window.width + j) * vectors + vector];
            EACH_OF_RUN(r, layer.run) {
                int row = top + (r * window.stride_y + i * window.dilation);
                sums[r] += w * load_padded(arena, in, image, row, left + j * window.dilation, VEC * vector);
            }
        }
    }
    EACH_OF_RUN(r, layer.run) if (y + r < out.height) {
        vec value = apply(layer.activation, sums[r]);
        store(arena + pixel_at(out, image, y + r, x) + VEC * vector, value);
        total += value;
    }
    return total;
}

COMMON_KERNEL depthwise(ARENA, Tensor in, Tensor out, global const vec *restrict weights,
                        global const vec *restrict squeeze, global float *shares, Strips strips, Layer given) {
    const Layer layer = SIZES;
    Place at = place_in(strips, out, GROUP_ID);
    uint runs = at.active ? (out.height + layer.run - 1) / layer.run * out.width : 0;
    vec total = 0.0f;
    _Pragma("unroll 1") for (uint n = at.first; CONVOLVES && n < runs; n += at.step) {
        int y = n / out.width * layer.run;
        total += convolve_run(arena, in, out, weights, layer, IMAGE, y, n % out.width, at.vector);
    }
    for (uint n = at.first; !CONVOLVES && n < runs; n += at.step)
        total += load(arena + pixel_at(in, IMAGE, 0, n) + VEC * at.vector);
    if (!SQUEEZES) return;
    LOCAL_ARRAY(shared, 2 * GROUP_SIZE);
    local vec *totals = shared + GROUP_SIZE;
    totals[LOCAL_ID] = column_sum(shared, total, strips.lanes, strips.rows);
    sync_group();
    squeeze += at.strip * strips.lanes * layer.hidden;
    shares += (IMAGE * strips.strips * strips.parts + GROUP_ID) * layer.hidden;
    for (int h = LOCAL_ID; h < layer.hidden; h += GROUP_SIZE) {
        float share = 0.0f;
        _Pragma("unroll 1") for (uint first = 0; first < strips.lanes; first += 8)
            UNROLLED(i, 8) {  // without a branch, so that the loads go out together
                uint lane = min(first + i, strips.lanes - 1);
                share += (lane == first + i) * dot(totals[lane], squeeze[lane * layer.hidden + h]);
            }
        shares[h] = share;
    }
}
