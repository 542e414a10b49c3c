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
    long x_pitch, to_pitch;     // in bytes
    int rows, segments, depth, vectors;
    int first_row, all_rows;  // among the GEMMs that read the same weights, one after another
    bool followed;            // by GEMMs of this worker on the weights after these
} Gemm;

#define MAX_ROWS 6
#define CHUNK_DEPTH (1024 / VEC)  // 16 KB of a panel of four vectors
#define EACH_ROW(m) UNROLLED_UP_TO(MAX_ROWS, m, height)
#define EACH_COLUMN(n) UNROLLED_UP_TO(PANEL, n, width)

// The blocks of rows share the work of prefetching the next panel.
typedef struct {
    global const char *at;
    long step;
} Prefetcher;

// Volatile, so that each row gets a pointer of its own. Knowing their spacing, LLVM steps one pointer to and fro.
typedef volatile long RowOffsets[MAX_ROWS];

INLINE global ivec *sums_of(const Gemm *g, int row) {
    return (global ivec *)((global char *)g->to + row * g->to_pitch);
}

INLINE ivec dot_of(const int pack, ivec sum, ivec x, ivec w) { return pack == 4 ? dot4(sum, x, w) : dot2(sum, x, w); }

// A dot product of two or three instructions leaves AVX2 short of registers, and of slots to issue instructions in.
// Its widest blocks have three rows, and read some weights again for each row, as part of the multiplication.
#define CRAMPED (PAIRS && VEC == 8)

// Volatile loads are neither shared nor moved, either of which would spill the sums.
#if CRAMPED
#define IN_ORDER volatile
#else
#define IN_ORDER
#endif

INLINE void microkernel(Gemm *g, Prefetcher *next, RowOffsets row_offsets, bool adds, const int pack, const int height,
                        const int width) {
    ivec sum[MAX_ROWS][PANEL], kept[PANEL];
    const int kept_columns = CRAMPED && width == 4 ? 4 / pack : width;
    global const IN_ORDER ivec *w = g->weights;
    EACH_ROW(m) EACH_COLUMN(n) sum[m][n] = 0;
    if (adds) EACH_ROW(m) EACH_COLUMN(n) sum[m][n] = sums_of(g, m)[n];
    global const int *segment = g->offsets;
    _Pragma("unroll 1") do {
        global const IN_ORDER unaligned_int *x[MAX_ROWS];
        EACH_ROW(m) x[m] = (global const unaligned_int *)(g->x + *segment + row_offsets[m]);
        long c = 0;
        _Pragma("unroll 1") do {
            UNROLLED_UP_TO(3, i, (width * VEC + 23) / 24) PREFETCH(next->at + i * LINE);
            UNROLLED(i, 2) {
                UNROLLED_UP_TO(PANEL, n, kept_columns) kept[n] = w[n];
                EACH_ROW(m) {
                    ivec values = x[m][c + i];
                    EACH_COLUMN(n) sum[m][n] = dot_of(pack, sum[m][n], values, n < kept_columns ? kept[n] : w[n]);
                }
                w += width;
            }
            next->at += next->step;
            c += 2;
        } while (c < g->depth);
    } while (++segment != g->offsets + g->segments);
    EACH_ROW(m) {
        EACH_COLUMN(n) sums_of(g, 0)[n] = sum[m][n];
        g->to = sums_of(g, 1);
    }
    g->x += height * g->x_pitch;
}

// Blocks are as even as can be, since few sums cannot hide the latency of a dot product.
INLINE void gemm_chunk(Gemm g, RowOffsets offsets, bool adds, const int pack, const int width) {
    const int tallest = !CRAMPED ? 6 : width == 4 ? 3 : width == 2 && pack == 4 ? 5 : 6;
    uint rows = g.rows;
    uint blocks = (rows + tallest - 1) / tallest;
    Prefetcher next = {(global const char *)(g.weights + (long)g.segments * g.depth * width)};
    next.step = g.first_row ? 0 : imin((8 * width * VEC + blocks - 1) / blocks, 3 * LINE);
#define BLOCKS_WHILE(condition, height) \
    for (; condition; rows -= height) microkernel(&g, &next, offsets, adds, pack, height, width)
    if (tallest == 6) BLOCKS_WHILE(rows > (rows + 5) / 6 * 5 || rows == 7, 6);
    if (tallest >= 5) BLOCKS_WHILE(rows > (rows + tallest - 1) / tallest * 4, 5);
    if (tallest >= 4) BLOCKS_WHILE(rows >= 4, 4);
    else BLOCKS_WHILE(rows >= 3, 3);
    BLOCKS_WHILE(rows, 1);
}

// One segment's depth is cut into chunks, whose weights stay in the L1 cache.
INLINE void gemm_panel(Gemm g, RowOffsets offsets, const int pack, const int width) {
    int depth = g.depth;
    int chunk = g.segments == 1 && depth > CHUNK_DEPTH * 3 / 2 ? CHUNK_DEPTH : depth;
    _Pragma("unroll 1") for (int done = 0; done < depth; done += chunk, g.x += 4 * chunk, g.weights += chunk * width) {
        g.depth = imin(chunk, depth - done);
        gemm_chunk(g, offsets, done, pack, width);
    }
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
