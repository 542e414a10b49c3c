// The GEMM behind every convolution: to[row][filter] = leaky(bias + x[row][depth] * weights[depth][filter]).
// Rows, filters and depth are the GEMM's M, N and K.
//
// The microkernel accumulates a block of rows by one panel of filters in registers. The depth is cut into chunks, so
// that a chunk of a panel stays in the L1 cache while all rows pass it. Weights are packed in the order of their use,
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
    global float *widened;               // if not null, the weights are half, and a panel's chunk is widened here
} Gemm;

#define MAX_ROWS 8
#define PREFETCHES(width) (((width) * VEC + 11) / 12)  // in four steps of depth: enough when three blocks share them

// The pass of all rows over one chunk of one panel.
typedef struct {
    global const float *x, *weights, *bias, *prefetch_at;
    global float *to;
    long x_pitch, to_pitch, to_step, depth, prefetch_step;
    bool accumulates;  // onto what earlier chunks have left
    float slope;
} PanelPass;

// Volatile, so that each row gets a pointer of its own. Knowing their spacing, LLVM steps one pointer to and fro.
typedef volatile long RowOffsets[MAX_ROWS];

#define EACH_ROW(m) UNROLLED_UP_TO(MAX_ROWS, m, height)
#define EACH_COLUMN(n) UNROLLED_UP_TO(PANEL, n, width)

INLINE void microkernel(PanelPass *p, RowOffsets offsets, const int height, const int width) {
    vec sum[MAX_ROWS][PANEL];
    global const float *x[MAX_ROWS];
    global const float *w = p->weights;
    EACH_ROW(m) x[m] = p->x + offsets[m];
    EACH_COLUMN(n) {
        vec bias = p->bias ? load(p->bias + n * VEC) : (vec)0.0f;
        EACH_ROW(m) sum[m][n] = bias;
    }
    long c = 0;
    _Pragma("unroll 1") do {
        UNROLLED_UP_TO(PREFETCHES(PANEL), i, PREFETCHES(width)) PREFETCH(p->prefetch_at + i * 16);
        UNROLLED(i, 4) EACH_ROW(m) EACH_COLUMN(n) sum[m][n] += x[m][c + i] * load(w + (i * width + n) * VEC);
        p->prefetch_at += p->prefetch_step;
        w += 4 * width * VEC;
        c += 4;
    } while (c < p->depth);
    if (p->accumulates) EACH_ROW(m) EACH_COLUMN(n) sum[m][n] += load(p->to + m * p->to_pitch + n * p->to_step);
    if (p->slope != 1.0f) EACH_ROW(m) EACH_COLUMN(n) sum[m][n] = vmax(p->slope * sum[m][n], sum[m][n]);
    EACH_ROW(m) EACH_COLUMN(n) store(p->to + m * p->to_pitch + n * p->to_step, sum[m][n]);
    p->x += height * p->x_pitch;
    p->to += height * p->to_pitch;
}

// Blocks are as even as can be, since fewer than eight sums cannot hide the latency of a multiply-add.
INLINE void gemm_panel(PanelPass *p, RowOffsets offsets, uint rows, const int width) {
    if (width == 1)
        for (; rows >= MAX_ROWS + 4 || rows == MAX_ROWS; rows -= MAX_ROWS) microkernel(p, offsets, MAX_ROWS, 1);
    if (VEC > 4 || width < 4)  // NEON keeps each row's inputs in a register too, and would run out
        for (; rows > (rows + 5) / 6 * 5 || rows == 7; rows -= 6) microkernel(p, offsets, 6, width);
    for (; rows > (rows + 5) / 6 * 4; rows -= 5) microkernel(p, offsets, 5, width);
    for (; rows >= 4; rows -= 4) microkernel(p, offsets, 4, width);
    for (; rows; rows--) microkernel(p, offsets, 1, width);
}

INLINE global float *room_to_widen(const Memory *memory) { return memory->own_end - CHUNK * PANEL * VEC; }

INLINE global const float *widen_weights(global const float *halves, int vectors, global float *to) {
    for (long i = 0; i < vectors; i += 4)
        UNROLLED(j, 4) store(to + (i + j) * VEC, JOIN(vloada_half, VEC)(i + j, (global const half *)halves));
    return to;
}

NOINLINE void run_gemm(const Gemm *m) {
    global const float *weights = m->weights;
    global const float *next_x = m->next_x;
    RowOffsets offsets;
    UNROLLED(i, MAX_ROWS) offsets[i] = (long)i * m->x_pitch;
    bool narrow = m->widened;
    uint blocks = (m->rows + 5u) / 6;
    uint prefetch_step = ((4 * PANEL * VEC >> narrow) + blocks - 1) / blocks;
    if (next_x)
        prefetch_step = m->rows * m->x_pitch / (blocks * (m->depth / 4) * ((m->vectors + PANEL - 1) / PANEL)) + 1;
    for (int c = 0; c < m->depth; c += CHUNK)
        for (int n = 0; n < m->vectors; n += PANEL) {
            int depth = imin(CHUNK, m->depth - c);
            int width = imin(PANEL, m->vectors - n);
            int words = depth * width * VEC >> narrow;
            PanelPass pass = {
                .x = m->x + c,
                .weights = narrow ? widen_weights(weights, depth * width, m->widened) : weights,
                .bias = m->bias && c == 0 ? m->bias + n * VEC : 0,
                .prefetch_at = next_x ? next_x : weights + words,
                .to = m->to + (long)n * m->to_step,
                .x_pitch = m->x_pitch,
                .to_pitch = m->to_pitch,
                .to_step = m->to_step,
                .depth = depth,
                .prefetch_step = imin(prefetch_step, 16 * PREFETCHES(PANEL)),
                .accumulates = c > 0,
                .slope = c + CHUNK < m->depth ? 1.0f : m->slope,
            };
            UNROLLED(i, PANEL) if (width == PANEL - i) gemm_panel(&pass, offsets, m->rows, PANEL - i);
            weights += words;
            if (next_x) next_x = pass.prefetch_at;
        }
}
