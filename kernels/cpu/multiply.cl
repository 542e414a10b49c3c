// The matrix product behind every convolution: to[row][filter] = leaky(bias + x[row][depth] * weights[depth][filter]).
//
// A block of up to six rows by one panel of filters is summed in registers. The depth is cut into chunks, so that a
// chunk of a panel stays in the first-level cache while all rows pass it. Weights lie in the order of their use,
// [chunk][panel][depth][vector], and the blocks share the work of prefetching those that come next.
//
// PANEL  vectors of filters in a panel: 2 with 16 registers, 4 with 32. The last panel may have fewer
// CHUNK  the depth of a chunk

typedef struct {
    global const float *x;
    global float *to;
    global const float *weights, *bias;  // the bias may be null
    global const float *next_x;          // if not null, as many rows are prefetched from here, in place of weights
    int x_pitch, to_pitch;               // from one row to the next
    int to_step;                         // from one vector of filters to the next
    int rows, depth, vectors;            // the depth is a multiple of 4
    float slope;
} Product;

#define TALLEST 8
#define PREFETCHES(width) (((width) * VEC + 11) / 12)  // in four steps of depth: enough when three blocks share them

// The pass of all rows over one chunk of one panel.
typedef struct {
    global const float *x, *weights, *bias, *ahead;
    global float *to;
    long x_pitch, to_pitch, to_step, depth, ahead_step;
    bool adds;  // to what earlier chunks have left
    float slope;
} Pass;

// Volatile, so that each row gets a pointer of its own. Knowing their spacing, LLVM steps one pointer to and fro.
typedef volatile long RowOffsets[TALLEST];

#define EACH_ROW(m) UNROLLED_UP_TO(TALLEST, m, height)
#define EACH_COLUMN(n) UNROLLED_UP_TO(PANEL, n, width)

INLINE void multiply_block(Pass *p, RowOffsets offsets, const int height, const int width) {
    vec sum[TALLEST][PANEL];
    global const float *x[TALLEST], *w = p->weights;
    EACH_ROW(m) x[m] = p->x + offsets[m];
    EACH_COLUMN(n) {
        vec bias = p->bias ? load(p->bias + n * VEC) : (vec)0.0f;
        EACH_ROW(m) sum[m][n] = bias;
    }
    long c = 0;
    _Pragma("unroll 1") do {
        UNROLLED_UP_TO(PREFETCHES(PANEL), i, PREFETCHES(width)) PREFETCH(p->ahead + i * 16);
        UNROLLED(i, 4) EACH_ROW(m) EACH_COLUMN(n) sum[m][n] += x[m][c + i] * load(w + (i * width + n) * VEC);
        p->ahead += p->ahead_step, w += 4 * width * VEC, c += 4;
    } while (c < p->depth);
    if (p->adds) EACH_ROW(m) EACH_COLUMN(n) sum[m][n] += load(p->to + m * p->to_pitch + n * p->to_step);
    if (p->slope != 1.0f) EACH_ROW(m) EACH_COLUMN(n) sum[m][n] = larger(p->slope * sum[m][n], sum[m][n]);
    EACH_ROW(m) EACH_COLUMN(n) store(p->to + m * p->to_pitch + n * p->to_step, sum[m][n]);
    p->x += height * p->x_pitch, p->to += height * p->to_pitch;
}

// Blocks are as even as can be, since fewer than eight sums cannot hide the latency of a multiply-add.
INLINE void multiply_panel(Pass *p, RowOffsets offsets, uint rows, const int width) {
    if (width == 1)
        for (; rows >= TALLEST + 4 || rows == TALLEST; rows -= TALLEST) multiply_block(p, offsets, TALLEST, 1);
    if (VEC > 4 || width < 4)  // NEON keeps each row's inputs in a register too, and would run out
        for (; rows > (rows + 5) / 6 * 5 || rows == 7; rows -= 6) multiply_block(p, offsets, 6, width);
    for (; rows > (rows + 5) / 6 * 4; rows -= 5) multiply_block(p, offsets, 5, width);
    for (; rows >= 4; rows -= 4) multiply_block(p, offsets, 4, width);
    for (; rows; rows--) multiply_block(p, offsets, 1, width);
}

OUTLINE void multiply(const Product *m) {
    global const float *weights = m->weights, *next_x = m->next_x;
    RowOffsets offsets;
    UNROLLED(i, TALLEST) offsets[i] = (long)i * m->x_pitch;
    uint blocks = (m->rows + 5u) / 6, ahead_step = (4 * PANEL * VEC + blocks - 1) / blocks;
    if (next_x) ahead_step = m->rows * m->x_pitch / (blocks * (m->depth / 4) * ((m->vectors + PANEL - 1) / PANEL)) + 1;
    for (int c = 0; c < m->depth; c += CHUNK)
        for (int n = 0; n < m->vectors; n += PANEL) {
            int depth = least(CHUNK, m->depth - c), width = least(PANEL, m->vectors - n);
            Pass pass = {
                .x = m->x + c,
                .weights = weights,
                .bias = m->bias && c == 0 ? m->bias + n * VEC : 0,
                .ahead = next_x ? next_x : weights + depth * width * VEC,
                .to = m->to + (long)n * m->to_step,
                .x_pitch = m->x_pitch,
                .to_pitch = m->to_pitch,
                .to_step = m->to_step,
                .depth = depth,
                .ahead_step = least(ahead_step, 16 * PREFETCHES(PANEL)),
                .adds = c > 0,
                .slope = c + CHUNK < m->depth ? 1.0f : m->slope,
            };
            UNROLLED(i, PANEL) if (width == PANEL - i) multiply_panel(&pass, offsets, m->rows, PANEL - i);
            weights += depth * width * VEC;
            if (next_x) next_x = pass.ahead;
        }
}
