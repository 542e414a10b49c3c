// The GEMM of gemm.cl on AMX, whose eight tiles each hold 16 rows of 64 bytes. Tiles 0 to 3 are the sums of 32 rows by
// 32 filters, 4 and 5 hold the rows, and 6 and 7 the weights.
//
// PANEL is 2, and the depth is a multiple of 16 words. Rows are rounded up to 16, so `x` and `to` need that much room.

#if TILES

#if INSTRUCTIONS == AMX
#define DECLARE_TILES
#define TILE_ZERO(t) __asm__ volatile("tilezero %tmm" #t)
#define TILE_LOAD(t, from, pitch) \
    __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #t ::"r"(from), "r"((long)(pitch)) : "memory")
#define TILE_STREAM(t, from, pitch) \
    __asm__ volatile("tileloaddt1 (%0,%1,1), %%tmm" #t ::"r"(from), "r"((long)(pitch)) : "memory")
#define TILE_STORE(t, to, pitch) \
    __asm__ volatile("tilestored %%tmm" #t ", (%0,%1,1)" ::"r"(to), "r"((long)(pitch)) : "memory")
#define TILE_DOT(sum, x, w) __asm__ volatile("tdpbssd %tmm" #w ", %tmm" #x ", %tmm" #sum)

// Palette 1, then each tile's bytes in a row from byte 16 on, and its rows from byte 48 on.
constant uint16 tile_shapes = (uint16)(1, 0, 0, 0, (uint4)0x00400040, (uint4)0, 0x10101010, 0x10101010, 0, 0);

INLINE void open_tiles(void) { __asm__ volatile("ldtilecfg (%0)" ::"r"(&tile_shapes) : "memory"); }
INLINE void close_tiles(void) { __asm__ volatile("tilerelease"); }
#else
#define DECLARE_TILES ivec tiles[8][16]
#define TILE_ZERO(t) ROLLED(i, 16) tiles[t][i] = 0
#define TILE_LOAD(t, from, pitch) \
    ROLLED(i, 16) tiles[t][i] = *(global const unaligned_line *)((global const char *)(from) + i * (pitch))
#define TILE_STREAM TILE_LOAD
#define TILE_STORE(t, to, pitch) ROLLED(i, 16) *(global ivec *)((global char *)(to) + i * (pitch)) = tiles[t][i]
#define TILE_DOT(sum, x, w) multiply_tiles(tiles[sum], tiles[x], tiles[w])

NOINLINE void multiply_tiles(ivec *sum, const ivec *x, const ivec *w) {
    ROLLED(m, 16) ROLLED(k, 16) sum[m] = dot4(sum[m], ((const int *)(x + m))[k], w[k]);
}

INLINE void open_tiles(void) {}
INLINE void close_tiles(void) {}
#endif

#define TILE_PREFETCHES 16  // lines, at most, in one step of the depth
#define TILE_CACHED 512     // vectors of weights that the L1 cache can keep. More are streamed, to spare the rows

#define LOAD_WEIGHTS(t, from) \
    if (streamed) TILE_STREAM(t, from, w_pitch); \
    else TILE_LOAD(t, from, w_pitch)

INLINE void tile_block(const Gemm *g, Prefetcher *next, bool streamed, const bool tall, const bool wide) {
    DECLARE_TILES;
    long x_pitch = g->x_pitch;
    long w_pitch = wide ? 2 * LINE : LINE;
    global const char *w = (global const char *)g->weights;
    TILE_ZERO(0);
    if (wide) TILE_ZERO(1);
    if (tall) TILE_ZERO(2);
    if (tall && wide) TILE_ZERO(3);
    ROLLED(segment, g->segments) {
        global const char *x = g->x + g->offsets[segment];
        _Pragma("unroll 1") for (int k = 0; k < g->depth; k += 16, x += LINE, w += 16 * w_pitch) {
            TILE_LOAD(4, x, x_pitch);
            LOAD_WEIGHTS(6, w);
            TILE_DOT(0, 4, 6);
            if (wide) {
                LOAD_WEIGHTS(7, w + LINE);
                TILE_DOT(1, 4, 7);
            }
            if (tall) TILE_LOAD(5, x + 16 * x_pitch, x_pitch);
            if (tall) TILE_DOT(2, 5, 6);
            if (tall && wide) TILE_DOT(3, 5, 7);
            _Pragma("unroll 1") for (long i = 0; i < next->step; i++, next->at += LINE) PREFETCH(next->at);
        }
    }
    TILE_STORE(0, g->to, g->to_pitch);
    if (wide) TILE_STORE(1, g->to + 1, g->to_pitch);
    if (tall) TILE_STORE(2, sums_of(g, 16), g->to_pitch);
    if (tall && wide) TILE_STORE(3, sums_of(g, 16) + 1, g->to_pitch);
}

INLINE void tile_panel(Gemm g, Prefetcher *next, bool streamed, const bool wide) {
    for (; g.rows > 16; g.rows -= 32, g.x += 32 * g.x_pitch, g.to = sums_of(&g, 32))
        tile_block(&g, next, streamed, true, wide);
    if (g.rows > 0) tile_block(&g, next, streamed, false, wide);
}

// The blocks of all rows share the work of prefetching as many weights as these, which come next.
NOINLINE void gemm_tiles(const Gemm *gemm) {
    Gemm g = *gemm;
    long weights = (long)g.segments * g.depth * g.vectors;
    uint blocks = (g.all_rows + 31) / 32;
    int step = imin((32 + blocks - 1) / blocks, TILE_PREFETCHES);
    long fetched = g.first_row / 32 * step * weights / 32;
    Prefetcher next = {(global const char *)(g.weights + weights + fetched)};
    next.step = g.followed && fetched < weights ? step : 0;
    bool streamed = weights > TILE_CACHED;
    for (; g.vectors >= 2; g.vectors -= 2, g.to += 2, g.weights += 2L * g.segments * g.depth)
        tile_panel(g, &next, streamed, true);
    if (g.vectors) tile_panel(g, &next, streamed, false);
}

#endif
