// The fused activations that are more than a slope: mish, swish and logistic. They are applied in place, to values
// that are still in the cache.
//
// Each is a quotient of polynomials in e^x. One value takes a long chain of dependent instructions, so every step is
// written for four vectors side by side.

enum { LINEAR, MISH, SWISH, LOGISTIC };  // the functions of yolocl/plan/activations.py

typedef struct {
    int function;
    float slope;  // of max(x, slope * x), which comes first. It is 1 unless the function is LINEAR
} Activation;

#define FOUR UNROLLED(i, 4)

// e^x = 2^n * e^r, with r = x - n ln 2. From x = 20 on all three functions are constant or linear.
INLINE void exponentials(const vec *x, vec *e) {
    const float rounder = 12582912.0f + 127.0f;  // adding it leaves n, with the exponent's bias, in the lowest bits
    vec r[4], bits[4];
    FOUR r[i] = vmax(-87.0f, vmin(20.0f, x[i]));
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
NOINLINE void apply_activation(int function, global float *values, int a_count, long a_step, int b_count, long b_step) {
    for (int a = 0; a < a_count; a += 4) {
        global float *at[4];
        FOUR at[i] = values + imin(a + i, a_count - 1) * a_step;
        ROLLED(b, b_count) {
            vec x[4], e[4];
            FOUR x[i] = load(at[i] + b * b_step);
            exponentials(x, e);
            if (function == MISH) FOUR e[i] *= 0.5f * e[i] + 1.0f;  // tanh(ln(1 + e)) = n / (n + 1) with this n
            FOUR e[i] /= e[i] + 1.0f;
            if (function != LOGISTIC) FOUR e[i] *= vmax(-87.0f, x[i]);
            FOUR store(at[i] + b * b_step, e[i]);
        }
    }
}
