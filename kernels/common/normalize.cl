// Layers that scale runs of values to a sum of one.

#include "common/tensor.cl"
#include "common/grid.cl"
#include "common/team.cl"

INLINE uint element_at(Tensor t, int image, int flat) {  // `flat` counts in CHW order, as Darknet does
    int pixels = t.height * t.width;
    return pixel_at(t, image, 0, flat % pixels) + flat / pixels;
}

// A team takes one run of the flattened tensor, from bounds[run] to bounds[run + 1].
COMMON_KERNEL softmax(global stored *arena, Tensor in, Tensor out, global const int *bounds, int runs,
                      float temperature, int team_size) {
    local float maxima[GROUP_SIZE], sums[GROUP_SIZE];
    Team team = team_of(team_size, runs);
    int image = get_global_id(1);
    int start = bounds[min(team.task, runs)] + team.member;
    int stop = bounds[min(team.task + 1, runs)];
    int pixels = out.height * out.width;
    float largest = -FLT_MAX;
    float sum = 0.0f;
    for (int i = start; i < stop; i += team.size) largest = fmax(largest, load1(arena + element_at(in, image, i)));
    largest = team_maximum(team, maxima, largest);
    for (int i = start; i < stop; i += team.size)
        sum += exp((load1(arena + element_at(in, image, i)) - largest) / temperature);
    sum = team_sum(team, sums, sum);
    for (int i = start; i < stop; i += team.size) {
        float value = exp((load1(arena + element_at(in, image, i)) - largest) / temperature) / sum;
        store1(arena + element_at(out, image, i), value);
    }
    for (int i = out.channels * pixels + get_global_id(0); i < out.span * pixels; i += get_global_size(0))
        arena[element_at(out, image, i)] = 0;
}

// Each pixel's channels, through relu or e^x, over their sum.
COMMON_KERNEL normalize_channels(global stored *arena, Tensor in, Tensor out, int exponential, int below_largest) {
    FOR_EACH_PIXEL(out) {
        global const stored *from = arena + pixel_at(in, image, y, x);
        float largest = -FLT_MAX;
        float sum = 0.0f;
        for (int k = 0; k < in.channels; k++) largest = fmax(largest, load1(from + k));
        // Without `below_largest`, shifting the 1e-4 along with the values gives the same result and cannot overflow.
        float shift = below_largest ? largest : exponential ? fmax(largest, 0.0f) : 0.0f;
        for (int k = 0; k < in.channels; k++)
            sum += exponential ? exp(load1(from + k) - shift) : fmax(load1(from + k), 0.0f);
        sum += below_largest ? 1e-4f : 1e-4f * exp(-shift);
        for (int k = 0; k < out.span; k++) {
            float value = k >= in.channels ? 0.0f
                          : exponential    ? exp(load1(from + k) - shift)
                                           : fmax(load1(from + k), 0.0f);
            store1(arena + pixel_at(out, image, y, x) + k, value / sum);
        }
    }
}
