// conv: VEC_SIZE x LANE_NUM multiply-accumulates in each cycle, then the epilogue: the bias and the activation.
//
// A group's weights, [step][VEC_SIZE][LANE_NUM], are loaded once and stay on the chip for the whole feature map.
// Each filter has an Epilogue. In int8 it also rescales the sum: (sum * gain) >> shift, rounded half up, and saturated.
// An activation such as mish is then looked up in the lane's table, which has a result for each byte.
//
// Macros: INT8, VEC_SIZE, LANE_NUM, LOAD_SIZE, MAX_STEPS, TABLE_BANKS

#define LOADS (VEC_SIZE * LANE_NUM / LOAD_SIZE)
typedef VALUES(LOAD_SIZE) Load;

typedef struct { int bias, gain, negative_gain, shift; } Int8Epilogue;
typedef struct { float bias, slope; } FloatEpilogue;

#if INT8
#define PARTIALS 1
typedef int sum;
typedef Int8Epilogue Epilogue;

// One DSP block multiplies two pairs of narrow numbers and adds the products. For the compiler to see that, the two
// are summed before they meet the accumulator, and every width is stated. 2 * 127 * 127 fits in a short.
short product_pair(char a, char b, char c, char d) { return (short)((short)a * (short)b) + (short)((short)c * (short)d); }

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
          int groups, int steps, int pixels
#if TABLE_BANKS
          , int looks_up, __global const Lanes *restrict entries  // [group][byte]
#endif
) {
#if TABLE_BANKS
    value __attribute__((memory, numbanks(TABLE_BANKS), bankwidth(1))) tables[256][TABLE_BANKS];
#endif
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

#if TABLE_BANKS
        for (int byte = 0; byte < (looks_up ? 256 : 0); byte++) {
            const Lanes entry = entries[group * 256 + byte];
            UNROLLED(l, LANE_NUM) tables[byte][l] = entry.at[l];
        }
#endif

        sum partials[PARTIALS][LANE_NUM];
        UNROLLED(p, PARTIALS) UNROLLED(l, LANE_NUM) partials[p][l] = 0;
        for (int pixel = 0, step = 0; pixel < pixels;) {
            const Vec x = read_channel_intel(windows);
            sum dot[LANE_NUM];
            UNROLLED(l, LANE_NUM) dot[l] = 0;
#define WEIGHT(c, l) filters[step][((c) * LANE_NUM + (l)) / LOAD_SIZE].at[((c) * LANE_NUM + (l)) % LOAD_SIZE]
#if INT8 && VEC_SIZE > 1
            UNROLLED(c, VEC_SIZE / 2) UNROLLED(l, LANE_NUM)
                dot[l] += product_pair(x.at[2 * c], WEIGHT(2 * c, l), x.at[2 * c + 1], WEIGHT(2 * c + 1, l));
#else
            UNROLLED(c, VEC_SIZE) UNROLLED(l, LANE_NUM) dot[l] += x.at[c] * WEIGHT(c, l);
#endif
            UNROLLED(l, LANE_NUM) dot[l] += partials[0][l];
            UNROLLED(p, PARTIALS - 1) UNROLLED(l, LANE_NUM) partials[p][l] = partials[p + 1][l];
            UNROLLED(l, LANE_NUM) partials[PARTIALS - 1][l] = dot[l];

            if (++step == steps) {
                Lanes out;
                UNROLLED(p, PARTIALS - 1) UNROLLED(l, LANE_NUM) dot[l] += partials[p][l];
                UNROLLED(l, LANE_NUM) out.at[l] = run_epilogue(dot[l], lanes[l]);
#if TABLE_BANKS
                if (looks_up) UNROLLED(l, LANE_NUM) out.at[l] = tables[(uchar)out.at[l]][l];
#endif
                write_channel_intel(sums, out);
                UNROLLED(p, PARTIALS) UNROLLED(l, LANE_NUM) partials[p][l] = 0;
                step = 0;
                pixel++;
            }
        }
    }
}
