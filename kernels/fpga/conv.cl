// conv: VEC_SIZE x LANE_NUM multiply-accumulates in each cycle, then the epilogue: the bias and the activation.
//
// A group's weights, [step][VEC_SIZE][LANE_NUM], are loaded once and stay on the chip for the whole feature map.
// Each filter has an Epilogue. In int8 it also rescales the sum: (sum * gain) >> shift, rounded half up, and saturated.
//
// Macros: INT8, VEC_SIZE, LANE_NUM, LOAD_SIZE, MAX_STEPS

#define LOADS (VEC_SIZE * LANE_NUM / LOAD_SIZE)
typedef VALUES(LOAD_SIZE) Load;

typedef struct { int bias, gain, negative_gain, shift; } Int8Epilogue;
typedef struct { float bias, slope; } FloatEpilogue;

#if INT8
#define PARTIALS 1
typedef int sum;
typedef Int8Epilogue Epilogue;

value run_epilogue(sum total, Epilogue e) {
    total += e.bias;
    const long scaled = (long)total * (short)(total < 0 ? e.negative_gain : e.gain);
    return clamp((scaled + (1L << e.shift >> 1)) >> e.shift, -127L, 127L);
}
#else
// A float addition takes several cycles, so a sum goes round a shift register of as many partial sums.
#define PARTIALS 8
typedef float sum;
typedef FloatEpilogue Epilogue;

value run_epilogue(sum total, Epilogue e) {
    total += e.bias;
    return total < 0 ? total * e.slope : total;
}
#endif

TASK conv(__global const Load *restrict weights, __global const Epilogue *restrict epilogues,
          int groups, int steps, int pixels) {
    Load filters[MAX_STEPS][LOADS];
    Epilogue lanes[LANE_NUM];
    int loaded = 0;

    for (int group = 0; group < groups; group++) {
        for (int l = 0; l < LANE_NUM; l++) lanes[l] = epilogues[group * LANE_NUM + l];
        for (int step = 0, part = 0; step < steps;) {
            filters[step][part] = weights[loaded++];
            if (++part == LOADS) {
                part = 0;
                step++;
            }
        }

        sum partials[PARTIALS][LANE_NUM];
        UNROLLED(p, PARTIALS) UNROLLED(l, LANE_NUM) partials[p][l] = 0;
        for (int pixel = 0, step = 0; pixel < pixels;) {
            const Vec x = read_channel_intel(windows);
            sum dot[LANE_NUM];
            UNROLLED(l, LANE_NUM) dot[l] = 0;
            UNROLLED(c, VEC_SIZE) UNROLLED(l, LANE_NUM) {
                const int at = c * LANE_NUM + l;
                dot[l] += x.at[c] * filters[step][at / LOAD_SIZE].at[at % LOAD_SIZE];
            }
            UNROLLED(l, LANE_NUM) dot[l] += partials[0][l];
            UNROLLED(p, PARTIALS - 1) UNROLLED(l, LANE_NUM) partials[p][l] = partials[p + 1][l];
            UNROLLED(l, LANE_NUM) partials[PARTIALS - 1][l] = dot[l];

            if (++step == steps) {
                Lanes out;
                UNROLLED(p, PARTIALS - 1) UNROLLED(l, LANE_NUM) dot[l] += partials[p][l];
                UNROLLED(l, LANE_NUM) out.at[l] = run_epilogue(dot[l], lanes[l]);
                write_channel_intel(sums, out);
                UNROLLED(p, PARTIALS) UNROLLED(l, LANE_NUM) partials[p][l] = 0;
                step = 0;
                pixel++;
            }
        }
    }
}
