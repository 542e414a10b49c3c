// The second half of a squeeze-and-excitation block. Each group adds up the shares that depthwise.cl left, works out
// the gates of its own channels, and scales its pixels by them.
//
//   weights  the hidden values' biases, then [hidden][vector of channels], then the gates' biases

#include "common/tensor.cl"
#include "common/grid.cl"
#include "common/activations.cl"
#include "gpu/layer.cl"
#include "gpu/strips.cl"

typedef struct {
    Activation of_hidden, of_gate;
    uint hidden;  // vectors, at most GROUP_SIZE
    int unused[3];
} Excitation;

COMMON_KERNEL excite(ARENA, Tensor in, Tensor out, global const vec *restrict weights,
                     global const vec *restrict shares, int share_count, Strips strips, Excitation given) {
    const Excitation layer = SIZES;
    LOCAL_ARRAY(shared, 2 * GROUP_SIZE);
    local vec *results = shared + GROUP_SIZE;
    Place at = place_in(strips, out, GROUP_ID);
    uint item = LOCAL_ID;
    uint image = IMAGE;
    uint vectors = out.span / VEC;
    uint pixels = at.active ? out.height * out.width : 0;

    stored_vec values[4] = {0};  // loaded a turn ahead, and the first while the gates are worked out
#define LOAD_PIXELS(n) \
    UNROLLED(i, 4) if ((n) + i * at.step < pixels) \
        values[i] = *(global const stored_vec *)(arena + pixel_at(in, image, 0, (n) + i * at.step) + VEC * at.vector)
    LOAD_PIXELS(at.first);

    uint rows = min(GROUP_SIZE / layer.hidden, 32u);
    uint count = item < rows * layer.hidden ? share_count * layer.hidden : 0;
    vec sum = 0.0f;
    shares += image * share_count * layer.hidden;
    for (uint i = item; i < count; i += rows * layer.hidden) sum += shares[i];
    sum = column_sum(shared, sum, layer.hidden, rows);
    if (item < layer.hidden) results[item] = apply(layer.of_hidden, sum / (in.height * in.width) + weights[item]);
    sync_group();

    weights += layer.hidden + min(at.vector, vectors - 1);
    vec bias = weights[VEC * layer.hidden * vectors];
    sum = 0.0f;
    for (uint h = at.row; h < layer.hidden; h += strips.rows) {
        global const vec *w = weights + VEC * h * vectors;
        vec hidden = results[h];
        sum += hidden.x * w[0] + hidden.y * w[vectors] + hidden.z * w[2 * vectors] + hidden.w * w[3 * vectors];
    }
    sum = column_sum(shared, sum, strips.lanes, min(strips.rows, layer.hidden));
    if (item < strips.lanes) results[item] = apply(layer.of_gate, sum + bias);
    sync_group();

    vec gate = results[at.lane];
    _Pragma("unroll 1") for (uint n = at.first; n < pixels; n += 4 * at.step) {
        vec scaled[4];
        UNROLLED(i, 4) scaled[i] = gate * widen(values[i]);
        LOAD_PIXELS(n + 4 * at.step);
        UNROLLED(i, 4) if (n + i * at.step < pixels)
            store(arena + pixel_at(out, image, 0, n + i * at.step) + VEC * at.vector, scaled[i]);
    }
}
