// The matrix instruction of RDNA 3 and 4: sums += a x b for 16 x 16 halves, shared by a wave of 32 work-items.
//
// A lane gives row lane % 16 of a, and that column of b. On RDNA 3 it gives all 16 values, as does lane + 16.
// On RDNA 4 each of those two gives 8. It gets 8 sums of column lane % 16, in the rows that ROW_OF_SUM names.
//
// RDNA      3 or 4
// EMULATED  1 for the twin in plain OpenCL, which passes the operands through local memory. The whole work-group must
//           then call it together

#define WAVE 32

#if RDNA == 3
typedef ushort16 fragment;
#define ROW_OF_SUM(lane, i) (2 * (i) + (lane) / 16)
#else
typedef ushort8 fragment;
#define ROW_OF_SUM(lane, i) ((lane) / 16 * 8 + (i))
#endif

#if EMULATED
#define DECLARE_WAVES(items) local fragment exchange[2 * (items)]
#define wmma(a, b, sums) emulated_wmma(exchange, a, b, sums)

static float dot_fragments(fragment a, fragment b) {
    float sum = 0.0f;
    for (int i = 0; i < vec_step(fragment) / 4; i++)
        sum += dot(vload_half4(i, (const half *)&a), vload_half4(i, (const half *)&b));
    return sum;
}

static float8 emulated_wmma(local fragment *exchange, fragment a, fragment b, float8 sums) {
    uint lane = get_local_id(0) % WAVE;
    exchange += 2 * (get_local_id(0) - lane);
    exchange[lane] = a;
    exchange[WAVE + lane] = b;
    barrier(CLK_LOCAL_MEM_FENCE);
    float added[8];
    for (int i = 0; i < 8; i++) {
        uint row = ROW_OF_SUM(lane, i);
        added[i] = dot_fragments(exchange[lane / 16 * 16 + row], b);
        if (RDNA == 4) added[i] += dot_fragments(exchange[(lane ^ 16) / 16 * 16 + row], exchange[WAVE + (lane ^ 16)]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return sums + vload8(0, added);
}
#else
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define DECLARE_WAVES(items)
#if RDNA == 3
#define wmma(a, b, sums) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(as_half16(a), as_half16(b), sums)
#else
#define wmma(a, b, sums) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(as_half8(a), as_half8(b), sums)
#endif
#endif
