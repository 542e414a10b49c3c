// The one-dimensional transforms of Winograd's F(4, 3), for the points 0, 1, -1, 2, -2 and infinity.
// Each works in place on six vectors that lie `step` apart.

INLINE void transform_input(vec *v, int step) {
    vec a = v[0];
    vec b = v[step];
    vec c = v[2 * step];
    vec d = v[3 * step];
    vec e = v[4 * step];
    vec f = v[5 * step];
    vec even = e - 4.0f * c;
    vec odd = d - 4.0f * b;
    vec near = e - c;
    vec far = d - b;
    v[0] = 4.0f * a - 5.0f * c + e;
    v[step] = even + odd;
    v[2 * step] = even - odd;
    v[3 * step] = near + 2.0f * far;
    v[4 * step] = near - 2.0f * far;
    v[5 * step] = 4.0f * b - 5.0f * d + f;
}

// Leaves its four results in the first four places.
INLINE void transform_output(vec *v, int step) {
    vec sum = v[step] + v[2 * step];
    vec difference = v[step] - v[2 * step];
    vec outer_sum = v[3 * step] + v[4 * step];
    vec outer_difference = v[3 * step] - v[4 * step];
    v[0] += sum + outer_sum;
    v[step] = difference + 2.0f * outer_difference;
    v[2 * step] = sum + 4.0f * outer_sum;
    v[3 * step] = difference + 8.0f * outer_difference + v[5 * step];
}
