// The integer GEMM in vector registers: sums[row][filter] = x[row][depth] * weights[depth][filter].
//
// The depth is an even number of words, each of two shorts or four bytes. A row of x is several segments of that
// depth, which lie at the same offsets from every row's start. So windows are read in place, with no im2col.
// Weights are [panel][segment][depth][vector]. A panel has PANEL vectors, and the last ones two or one.

typedef struct {
    global const char *x;
    global ivec *to;
    global const ivec *weights;
    global const int *offsets;  // of the segments, in bytes
    long x_pitch;               // bytes
    long to_pitch;              // vectors
    int rows, segments, depth, vectors;
    bool repeats;  // an earlier GEMM has read the same weights, and prefetched those after them
} Gemm;

#define MAX_ROWS 6
#define EACH_ROW(m) UNROLLED_UP_TO(MAX_ROWS, m, height)
#define EACH_COLUMN(n) UNROLLED_UP_TO(PANEL, n, width)

// The blocks of rows share the work of prefetching the next panel.
typedef struct {
    global const char *at;
    long step;
} Prefetcher;

// Volatile, so that each row gets a pointer of its own. Knowing their spacing, LLVM steps one pointer to and fro.
typedef volatile long RowOffsets[MAX_ROWS];

INLINE ivec dot_of(const int pack, ivec sum, ivec x, ivec w) { return pack == 4 ? dot4(sum, x, w) : dot2(sum, x, w); }

INLINE void microkernel(Gemm *g, Prefetcher *next, RowOffsets row_offsets, const int pack, const int height,
                        const int width) {
    ivec sum[MAX_ROWS][PANEL];
    global const ivec *w = g->weights;
    EACH_ROW(m) EACH_COLUMN(n) sum[m][n] = 0;
    long segment = 0;
    _Pragma("unroll 1") do {
        global const unaligned_int *x[MAX_ROWS];
        EACH_ROW(m) x[m] = (global const unaligned_int *)(g->x + g->offsets[segment] + row_offsets[m]);
        long c = 0;
        _Pragma("unroll 1") do {
            UNROLLED_UP_TO(3, i, (width * VEC + 23) / 24) PREFETCH(next->at + i * LINE);
            UNROLLED(i, 2) EACH_ROW(m) EACH_COLUMN(n) sum[m][n] = dot_of(pack, sum[m][n], x[m][c + i], w[i * width + n]);
            next->at += next->step;
            w += 2 * width;
            c += 2;
        } while (c < g->depth);
    } while (++segment < g->segments);
    EACH_ROW(m) EACH_COLUMN(n) g->to[m * g->to_pitch + n] = sum[m][n];
    g->x += height * g->x_pitch;
    g->to += height * g->to_pitch;
}

// Blocks are as even as can be, since few sums cannot hide the latency of a dot product.
INLINE void gemm_panel(Gemm g, RowOffsets offsets, const int pack, const int width) {
    uint rows = g.rows;
    uint blocks = (rows + 5) / 6;
    Prefetcher next = {(global const char *)(g.weights + (long)g.segments * g.depth * width)};
    next.step = g.repeats ? 0 : imin((8 * width * VEC + blocks - 1) / blocks, 3 * LINE);
    for (; rows > (rows + 5) / 6 * 5 || rows == 7; rows -= 6) microkernel(&g, &next, offsets, pack, 6, width);
    for (; rows > (rows + 5) / 6 * 4; rows -= 5) microkernel(&g, &next, offsets, pack, 5, width);
    for (; rows >= 4; rows -= 4) microkernel(&g, &next, offsets, pack, 4, width);
    for (; rows; rows--) microkernel(&g, &next, offsets, pack, 1, width);
}

INLINE void gemm_panels(Gemm g, const int pack) {
    RowOffsets offsets;
    UNROLLED(i, MAX_ROWS) offsets[i] = i * g.x_pitch;
    _Pragma("unroll") for (int width = PANEL; width; width /= 2)
        _Pragma("unroll 1") for (; g.vectors >= width; g.vectors -= width) {
            gemm_panel(g, offsets, pack, width);
            g.weights += (long)g.segments * g.depth * width;
            g.to += width;
        }
}

NOINLINE void gemm_shorts(const Gemm *g) { gemm_panels(*g, 2); }
NOINLINE void gemm_bytes(const Gemm *g) { gemm_panels(*g, 4); }
