// The one-dimensional transforms of each variant of Winograd's algorithm. They work in place, and an output transform
// leaves its results in the first places. The weights' side is in yolocl/backends/cpu/winograd_variants.py.
//
// variant     outputs  positions  points
// F2          2        4          0, 1, -1, infinity
// F3          3        5          0, 1, -1, 2, infinity
// F4          4        6          0, 1, -1, 2, -2, infinity
// F6          6        8          0, 1, -1, 2, -2, 1/2, -1/2, infinity
// F4_STRIDED  4        9          stride 2: the five even inputs as F(4, 2) on F3's points, then the four odd ones

#include "common/winograd.cl"

INLINE void input_of_five(vec *v, vec a, vec b, vec c, vec d, vec e) {
    v[3] = d - b;
    v[0] = 2.0f * (a - c) + v[3];
    v[1] = (d - c) - 2.0f * b;
    v[2] = 2.0f * (b - c) + (d - c);
    v[4] = (e - c) - 2.0f * v[3];
}

INLINE void input_of_eight(vec *v) {
    vec even_1 = v[2] + v[6] - 4.25f * v[4];
    vec odd_1 = v[1] + v[5] - 4.25f * v[3];
    vec even_2 = v[6] - 1.25f * v[4] + 0.25f * v[2];
    vec odd_2 = v[5] - 1.25f * v[3] + 0.25f * v[1];
    vec even_half = v[6] - 5.0f * v[4] + 4.0f * v[2];
    vec odd_half = v[5] - 5.0f * v[3] + 4.0f * v[1];
    v[0] = (v[6] - v[0]) + 5.25f * (v[2] - v[4]);
    v[7] = (v[7] - v[1]) + 5.25f * (v[3] - v[5]);
    v[1] = even_1 + odd_1;
    v[2] = even_1 - odd_1;
    v[3] = even_2 + 2.0f * odd_2;
    v[4] = even_2 - 2.0f * odd_2;
    v[5] = even_half + 0.5f * odd_half;
    v[6] = even_half - 0.5f * odd_half;
}

INLINE void input_line(const int variant, vec *v) {
    if (variant == F2) {
        vec b = v[1];
        vec c = v[2];
        v[0] = c - v[0];
        v[1] = b + c;
        v[2] = c - b;
        v[3] -= b;
    } else if (variant == F3) {
        input_of_five(v, v[0], v[1], v[2], v[3], v[4]);
    } else if (variant == F4) {
        transform_input(v, 1);
    } else if (variant == F6) {
        input_of_eight(v);
    } else {
        vec odd[4] = {v[1], v[3], v[5], v[7]};
        input_of_five(v, v[0], v[2], v[4], v[6], v[8]);
        UNROLLED(i, 4) v[5 + i] = odd[i];
    }
}

INLINE void output_line(const int variant, vec *v) {
    vec sum = v[1] + v[2];
    vec difference = v[1] - v[2];
    if (variant == F2) {
        v[0] += sum;
        v[1] = difference + v[3];
    } else if (variant == F3) {
        v[0] += sum + v[3];
        v[1] = difference + 2.0f * v[3];
        v[2] = sum + 4.0f * v[3] + v[4];
    } else if (variant == F4) {
        transform_output(v, 1);
    } else if (variant == F6) {
        vec sum_2 = v[3] + v[4];
        vec difference_2 = v[3] - v[4];
        vec sum_half = v[5] + v[6];
        vec difference_half = v[5] - v[6];
        v[0] += sum + sum_2 + sum_half;
        v[1] = difference + 2.0f * difference_2 + 0.5f * difference_half;
        v[2] = sum + 4.0f * sum_2 + 0.25f * sum_half;
        v[3] = difference + 8.0f * difference_2 + 0.125f * difference_half;
        v[4] = sum + 16.0f * sum_2 + 0.0625f * sum_half;
        v[5] = difference + 32.0f * difference_2 + 0.03125f * difference_half + v[7];
    } else {
        v[0] += sum + v[3] + v[5];
        v[1] = difference + 2.0f * v[3] + v[6];
        v[2] = sum + 4.0f * v[3] + v[7];
        v[3] = difference + 8.0f * v[3] + v[4] + v[8];
    }
}

// Runs `call` with `variant` as a constant.
#define WITH_VARIANT(value, call) UNROLLED(variant, F4_STRIDED + 1) if (variant == (value)) call
