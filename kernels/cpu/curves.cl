// Mish, swish and logistic, applied in place to values that are still in the cache.
//
// Each is a quotient of polynomials in e^x. One value takes a long chain of dependent instructions, so every step is
// written for four vectors side by side.

enum { STRAIGHT, MISH, SWISH, LOGISTIC };

typedef struct {
    int curve;
    float slope;  // of max(x, slope * x), which comes first. It is 1 with a curve
} Activation;

#define FOUR UNROLLED(i, 4)

// e^x = 2^n * e^r, with r = x - n ln 2. From x = 20 on all three curves are flat or straight.
INLINE void exponentials(const vec *x, vec *e) {
    const float rounder = 12582912.0f + 127.0f;  // adding it leaves n, with the exponent's bias, in the lowest bits
    vec r[4], bits[4];
    FOUR r[i] = larger(-87.0f, smaller(20.0f, x[i]));
    FOUR bits[i] = r[i] * 1.44269504f + rounder;
    FOUR r[i] = (bits[i] - rounder) * -0.693359375f + r[i];
    FOUR r[i] = (bits[i] - rounder) * 2.12194440e-4f + r[i];
    FOUR e[i] = r[i] * 0.00828929059f + 0.0418978221f;
    FOUR e[i] = e[i] * r[i] + 0.166676521f;
    FOUR e[i] = e[i] * r[i] + 0.499991506f;
    FOUR e[i] = e[i] * r[i] + 0.999999701f;
    FOUR e[i] = e[i] * r[i] + 1.0f;
    FOUR e[i] *= JOIN(as_float, VEC)(JOIN(as_uint, VEC)(bits[i]) << 23);
}

// The vectors at values + a * a_step + b * b_step, for a below `a_count` and b below `b_count`.
OUTLINE void apply_curve(int curve, global float *values, int a_count, long a_step, int b_count, long b_step) {
    for (int a = 0; a < a_count; a += 4) {
        global float *at[4];
        FOUR at[i] = values + least(a + i, a_count - 1) * a_step;
        ROLLED(b, b_count) {
            vec x[4], e[4];
            FOUR x[i] = load(at[i] + b * b_step);
            exponentials(x, e);
            if (curve == MISH) FOUR e[i] *= 0.5f * e[i] + 1.0f;  // tanh(ln(1 + e)) = n / (n + 1) with this n
            FOUR e[i] /= e[i] + 1.0f;
            if (curve != LOGISTIC) FOUR e[i] *= larger(-87.0f, x[i]);
            FOUR store(at[i] + b * b_step, e[i]);
        }
    }
}
