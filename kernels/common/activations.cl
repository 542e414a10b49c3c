// activate(x, slope) on a vector.
//
// ACTIVATION  one of the act_ functions below. Without it: linear, leaky, relie or relu, by the slope

INLINE vec act_logistic(vec x) { return 1.0f / (1.0f + exp(-x)); }
INLINE vec act_swish(vec x) { return x * act_logistic(x); }

// tanh(ln(1 + e)) = n / (n + 2) with n = e * (e + 2). From x = 20 on, that is 1.
INLINE vec act_mish(vec x) {
    vec e = exp(fmin(x, 20.0f));
    vec n = e * (e + 2.0f);
    return x * (n / (n + 2.0f));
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
