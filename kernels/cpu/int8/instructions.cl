// The integer instructions, each with a twin in plain OpenCL C that gives the same bits.
//
// INSTRUCTIONS  PLAIN for the twins, or else the set that the processor has
//
// PoCL compiles for an older processor than the one it runs on, and then knows the newer instructions only in inline
// assembly. Intel's runtime has no inline assembly. Both take LLVM's intrinsics by name.

#define PLAIN 0
#define AVX 1   // AVX2, or with VEC 16 AVX-512BW
#define VNNI 2  // AVX-VNNI, or with VEC 16 AVX-512 VNNI
#define AMX 3
#define NEON_DOT 4

#define X86 (INSTRUCTIONS == AVX || INSTRUCTIONS == VNNI || INSTRUCTIONS == AMX)

#if X86
typedef short shorts __attribute__((vector_size(4 * VEC)));
#if VEC == 16
ivec pmaddwd(shorts, shorts) __asm__("llvm.x86.avx512.pmaddw.d.512");
#define VNNI_ASM(name, sum, x, w) __asm__(#name " %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w))
#else
ivec pmaddwd(shorts, shorts) __asm__("llvm.x86.avx2.pmadd.wd");
ivec vpdpbusd(ivec, ivec, ivec) __asm__("llvm.x86.avx512.vpdpbusd.256");
ivec vpdpwssd(ivec, ivec, ivec) __asm__("llvm.x86.avx512.vpdpwssd.256");
#define VNNI_ASM(name, sum, x, w) __asm__("%{vex%} " #name " %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w))
#endif
#if INTEL_RUNTIME
#define RUN_VNNI(name, sum, x, w) sum = name(sum, x, w)
#else
#define RUN_VNNI VNNI_ASM
#endif
#endif

INLINE ivec wrapping_add(ivec a, ivec b) { return as_ivec(as_uvec(a) + as_uvec(b)); }

// In each lane, sum + the dot product of two shorts by two shorts. Sums wrap, and never saturate.
INLINE ivec dot2(ivec sum, ivec x, ivec w) {
#if INSTRUCTIONS == VNNI
    RUN_VNNI(vpdpwssd, sum, x, w);
    return sum;
#elif X86
    return wrapping_add(sum, pmaddwd(__builtin_astype(x, shorts), __builtin_astype(w, shorts)));
#else
    return wrapping_add(sum, (x << 16 >> 16) * (w << 16 >> 16) + (x >> 16) * (w >> 16));
#endif
}

// The same for four bytes by four bytes. With an OFFSET, those of `x` are unsigned.
INLINE ivec dot4(ivec sum, ivec x, ivec w) {
#if INSTRUCTIONS == VNNI
    RUN_VNNI(vpdpbusd, sum, x, w);
#elif INSTRUCTIONS == NEON_DOT
    // sdot by its encoding: the assembler refuses the name unless the compiler's own target has the instruction.
    __asm__(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
            ".set .Lv\\n, \\n\n"
            ".endr\n"
            ".inst 0x4E809400 | .L%0 | (.L%1 << 5) | (.L%2 << 16)"
            : "+w"(sum) : "w"(x), "w"(w));
#else
    _Pragma("unroll 1") for (int shift = 0; shift < 32; shift += 8)
        sum = wrapping_add(sum, (x << shift >> 24 & (OFFSET ? 255 : -1)) * (w << shift >> 24));
#endif
    return sum;
}

// A table is its 256 results in the order of the unsigned byte, and then those again as 16 rows for pshufb: each row
// XOR the one before, starting afresh at 128.
#define TABLE_SIZE 512

#if X86
// pshufb gives zero for a negative index, so the rows up to a byte's own are XORed together. `words` is the vector of
// ints of so many bytes, which `repeated_row` fills.
#define DEFINE_LOOK_UP(size, words, shuffle, repeated_row) \
    typedef char char##size __attribute__((vector_size(size), aligned(1))); \
    char##size pshufb##size(char##size, char##size) __asm__(shuffle); \
    char##size psubsb##size(char##size, char##size) __asm__("llvm.ssub.sat.v" #size "i8"); \
    INLINE void look_up_##size(global const char *table, global char *values) { \
        char##size result = __builtin_astype((words)0, char##size); \
        UNROLLED(sign, 2) { \
            char##size index = *(global char##size *)values ^ __builtin_astype((words)(sign * 0x80808080u), char##size); \
            UNROLLED(i, 8) { \
                int4 row = ((global const int4 *)(table + 256))[8 * sign + i]; \
                result ^= pshufb##size(__builtin_astype((words)repeated_row, char##size), index); \
                index = psubsb##size(index, __builtin_astype((words)0x10101010, char##size)); \
            } \
        } \
        *(global char##size *)values = result; \
    }

DEFINE_LOOK_UP(32, int8, "llvm.x86.avx2.pshuf.b", (row, row))
#if VEC == 16
DEFINE_LOOK_UP(64, int16, "llvm.x86.avx512.pshuf.b.512", (row, row, row, row))
#endif
#endif

INLINE void look_up_run(global const char *table, global char *values, long count) {
    long i = 0;
#if X86 && VEC == 16
    _Pragma("unroll 1") for (; i + 64 <= count; i += 64) look_up_64(table, values + i);
#endif
#if X86
    _Pragma("unroll 1") for (; i + 32 <= count; i += 32) look_up_32(table, values + i);
#endif
    _Pragma("unroll 1") for (; i < count; i += 4) UNROLLED(j, 4) values[i + j] = table[(uchar)values[i + j]];
}
