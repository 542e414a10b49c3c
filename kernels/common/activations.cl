// activate(x, slope) on a vector.
//
// ACTIVATION  one of the act_ functions below. Without it: linear, leaky, relie or relu, by the slope

#ifdef __NV_CL_C_VERSION
// NVIDIA's built-ins spend two thirds of their instructions on denormal numbers and on the last two bits.
INLINE vec quick_exp(vec x) {
    x *= M_LOG2E_F;
    UNROLLED(i, VEC) asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(((float *)&x)[i]));
    return x;
}

INLINE vec quick_divide(vec x, vec by) {
    UNROLLED(i, VEC) asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(((float *)&by)[i]));
    return x * by;
}
#else
#define quick_exp exp
#define quick_divide(x, by) ((x) / (by))
#endif

INLINE vec act_logistic(vec x) { return quick_divide((vec)1.0f, 1.0f + quick_exp(-x)); }
INLINE vec act_swish(vec x) { return x * act_logistic(x); }

// tanh(ln(1 + e)) = n / (n + 2) with n = e * (e + 2). From x = 20 on, that is 1.
INLINE vec act_mish(vec x) {
    vec e = quick_exp(fmin(x, 20.0f));
    vec n = e * (e + 2.0f);
    return x * quick_divide(n, n + 2.0f);
}

INLINE vec act_loggy(vec x) { return 2.0f * act_logistic(x) - 1.0f; }
INLINE vec act_tanh(vec x) { return tanh(x); }
INLINE vec act_hard_mish(vec x) { return x > 0.0f ? x : x > -2.0f ? 0.5f * x * x + x : (vec)0.0f; }
INLINE vec act_relu6(vec x) { return clamp(x, 0.0f, 6.0f); }
INLINE vec act_hardtan(vec x) { return clamp(x, -1.0f, 1.0f); }
INLINE vec act_elu(vec x) { return x >= 0.0f ? x : expm1(x); }
INLINE vec act_selu(vec x) { return 1.0507f * (x >= 0.0f ? x : 1.6732f * expm1(x)); }
INLINE vec act_ramp(vec x) { return fmax(x, 0.0f) + 0.1f * x; }
INLINE vec act_gelu(vec x) { return 0.5f * x * (1.0f + tanh(0.797885f * x + 0.035677f * x * x * x)); }
INLINE vec act_lhtan(vec x) { return clamp(x, 0.0f, 1.0f) + 0.001f * (x - clamp(x, 0.0f, 1.0f)); }
INLINE vec act_plse(vec x) { return 0.125f * clamp(x, -4.0f, 4.0f) + 0.5f + 0.01f * (x - clamp(x, -4.0f, 4.0f)); }
INLINE vec act_stair(vec x) { return floor(0.5f * x) + fmax(x - 2.0f * floor(0.5f * x) - 1.0f, 0.0f); }
INLINE vec act_binary(vec x) { return x > 0.0f ? (vec)2.0f : (vec)0.0f; }  // the input of an XNOR convolution

#ifdef ACTIVATION
INLINE vec activate(vec x, float slope) { return ACTIVATION(x); }
#else
INLINE vec activate(vec x, float slope) { return fmax(x, slope * x); }
#endif
