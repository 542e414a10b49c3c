// The PTX instructions that the mma kernels use, each behind a function that also has a plain OpenCL version.
// The plain versions are slow. They let any device test the kernels' index arithmetic, in groups of GROUP_SIZE whose
// work-items all take the same path.
//
// EMULATED  1 for the plain versions
// TURING    1 for sm_75, which has a shallower mma, no cp.async and fewer instructions on pairs of halves

#define INLINE static inline __attribute__((always_inline))

#if !EMULATED

#define UNROLLED(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)
#define DECLARE_WARP(name) const int name = 0
typedef int Warp;

// d += a * b, with the fragments of mma.m16n8k16. `upper` and `lower` are from rows lane / 4 and lane / 4 + 8.
INLINE void mma(Warp warp, float *d, uint2 upper, uint2 lower, uint2 b) {
#if TURING
    UNROLLED(k, 2)  // the first register of each holds depths 0 to 7, and the second 8 to 15
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                     : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                     : "r"(k ? upper.y : upper.x), "r"(k ? lower.y : lower.x), "r"(k ? b.y : b.x));
#else
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                 " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                 : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(b.x), "r"(b.y));
#endif
}

INLINE uint shfl(Warp warp, uint value, uint lane) {
    asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(value) : "r"(lane));
    return value;
}

INLINE uint pack_halves(float low, float high) {
    uint pair;
#if TURING
    asm("{ .reg .b16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h}; }"
        : "=r"(pair) : "f"(low), "f"(high));
#else
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#endif
    return pair;
}

INLINE float2 unpack_halves(uint pair) {
    float low, high;
    asm("{ .reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h; }"
        : "=f"(low), "=f"(high) : "r"(pair));
    return (float2)(low, high);
}

INLINE float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

INLINE float fast_reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

INLINE float fast_tanh(float x) {  // to 11 bits, as many as a half has
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
}

INLINE void prefetch_if(bool wanted, global const uint4 *line) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p prefetch.global.L1 [%1]; }" :: "r"((uint)wanted), "l"(line));
}

INLINE void store_if(bool wanted, global uint4 *to, uint4 v) {  // without a branch
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v4.u32 [%1], {%2, %3, %4, %5}; }"
                 :: "r"((uint)wanted), "l"(to), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w));
}

INLINE void copy_async(local uint4 *to, global const uint4 *from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"((uint)(size_t)to), "l"(from) : "memory");
}

INLINE void await_copies(void) { asm volatile("cp.async.wait_all;" ::: "memory"); }

// The acquire also drops this multiprocessor's stale L1 lines.
INLINE uint load_acquire(global uint *word) {
    uint value;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

INLINE uint load_relaxed(global uint *word) {
    uint value;
    asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

INLINE void add_release(global uint *word, uint amount) {
    asm volatile("red.release.gpu.global.add.u32 [%0], %1;" :: "l"(word), "r"(amount) : "memory");
}

// These return the count and raise it, from `last` back to 0. The second also orders memory around it.
INLINE uint inc_relaxed(global uint *word, uint last) {
    asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], %0;" : "+r"(last) : "l"(word) : "memory");
    return last;
}

INLINE uint inc_acq_rel(global uint *word, uint last) {
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %0;" : "+r"(last) : "l"(word) : "memory");
    return last;
}

// The compiler cannot move what follows from this out of a loop, where it would hold registers all the time.
// Reading %tid.x here instead would hide from the assembler which branches are uniform.
INLINE uint unhoisted_local_id(void) {
    uint zero;
    asm volatile("mov.u32 %0, 0;" : "=r"(zero));
    return get_local_id(0) + zero;
}

INLINE void trap(void) { asm volatile("trap;"); }  // the launch fails, and the host gets an error

#else

#define UNROLLED(i, n) _Pragma("unroll 1") for (int i = 0; i < (n); i++)
#define DECLARE_WARP(name) local uint name[6 * GROUP_SIZE]
typedef local uint *Warp;

INLINE uint pack_halves(float low, float high) {
    uint pair;
    vstore_half2((float2)(low, high), 0, (half *)&pair);
    return pair;
}

INLINE float2 unpack_halves(uint pair) { return vload_half2(0, (half *)&pair); }

// Lane 4 * r + q holds depths 2q, 2q + 1, 2q + 8 and 2q + 9 of a's rows r and r + 8 and of b's column r.
// It gets columns 2q and 2q + 1 of d's rows r and r + 8.
INLINE void mma(Warp warp, float *d, uint2 upper, uint2 lower, uint2 b) {
    uint item = get_local_id(0);
    vstore2(upper, 3 * item, warp);
    vstore2(lower, 3 * item + 1, warp);
    vstore2(b, 3 * item + 2, warp);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = 0; i < 4; i++)
        for (uint q = 0; q < 4; q++) {
            uint row = item / 4 * 4 + q;
            uint column = item / 32 * 32 + (item % 4 * 2 + i % 2) * 4 + q;
            d[i] += dot(vload_half4(3 * row + i / 2, (local half *)warp),
                        vload_half4(3 * column + 2, (local half *)warp));
        }
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE uint shfl(Warp warp, uint value, uint lane) {
    warp[get_local_id(0)] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    value = warp[get_local_id(0) / 32 * 32 + lane];
    barrier(CLK_LOCAL_MEM_FENCE);
    return value;
}

INLINE float fast_exp2(float x) { return exp2(x); }
INLINE float fast_reciprocal(float x) { return 1.0f / x; }
INLINE float fast_tanh(float x) { return tanh(x); }
INLINE void store_if(bool wanted, global uint4 *to, uint4 v) { if (wanted) *to = v; }
INLINE void copy_async(local uint4 *to, global const uint4 *from) { *to = *from; }
INLINE void await_copies(void) {}
INLINE uint load_acquire(global uint *word) { return atomic_or(word, 0); }
INLINE void add_release(global uint *word, uint amount) { atomic_add(word, amount); }
INLINE uint unhoisted_local_id(void) { return get_local_id(0); }
INLINE void trap(void) {}

INLINE uint inc_relaxed(global uint *word, uint last) {
    uint count = atomic_inc(word);
    if (count == last) atomic_xchg(word, 0);
    return count;
}
#define inc_acq_rel inc_relaxed
#define load_relaxed load_acquire

#endif

INLINE uint max_halves(uint a, uint b) {
#if EMULATED || TURING
    float2 larger = fmax(unpack_halves(a), unpack_halves(b));
    return pack_halves(larger.x, larger.y);
#else
    asm("max.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
#endif
}
