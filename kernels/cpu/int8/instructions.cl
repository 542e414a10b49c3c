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
typedef char chars __attribute__((vector_size(4 * VEC)));
#if VEC == 16
ivec pmaddwd(shorts, shorts) __asm__("llvm.x86.avx512.pmaddw.d.512");
shorts pmaddubsw(chars, chars) __asm__("llvm.x86.avx512.pmaddubs.w.512");
shorts packssdw(ivec, ivec) __asm__("llvm.x86.avx512.packssdw.512");
chars packsswb(shorts, shorts) __asm__("llvm.x86.avx512.packsswb.512");
chars pmaxsb(chars, chars) __asm__("llvm.smax.v64i8");
#define PACKED_IN_ORDER s048c159d26ae37bf  // the packs work within each 16 bytes
#define VNNI_ASM(name, sum, x, w) __asm__(#name " %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w))
#else
ivec pmaddwd(shorts, shorts) __asm__("llvm.x86.avx2.pmadd.wd");
shorts pmaddubsw(chars, chars) __asm__("llvm.x86.avx2.pmadd.ub.sw");
shorts packssdw(ivec, ivec) __asm__("llvm.x86.avx2.packssdw");
chars packsswb(shorts, shorts) __asm__("llvm.x86.avx2.packsswb");
chars pmaxsb(chars, chars) __asm__("llvm.smax.v32i8");
#define PACKED_IN_ORDER s04152637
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
    ivec products = pmaddwd(__builtin_astype(x, shorts), __builtin_astype(w, shorts));
#if VEC == 8 && !INTEL_RUNTIME
    // In place and in order. With all 16 registers in use, LLVM would move the sums about, and spill some.
    __asm__ volatile("vpaddd %1, %0, %0" : "+x"(sum) : "x"(products));
    return sum;
#else
    return wrapping_add(sum, products);
#endif
#else
    return wrapping_add(sum, (x << 16 >> 16) * (w << 16 >> 16) + (x >> 16) * (w >> 16));
#endif
}

// The same for four bytes by four bytes. With an OFFSET, those of `x` are unsigned.
// AVX adds each pair of products in a short, which saturates unless the host has checked the weights.
INLINE ivec dot4(ivec sum, ivec x, ivec w) {
#if INSTRUCTIONS == VNNI
    RUN_VNNI(vpdpbusd, sum, x, w);
#elif INSTRUCTIONS == AVX
    shorts pairs = pmaddubsw(__builtin_astype(x, chars), __builtin_astype(w, chars));
    sum = dot2(sum, __builtin_astype(pairs, ivec), 0x10001);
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

// Stores `count` vectors, which is 1, 2 or 4, as consecutive bytes from -127 to 127.
INLINE void store_saturated(global char *to, const ivec *v, const int count) {
#if X86
    typedef ivec whole __attribute__((aligned(1)));
    typedef JOIN(short, VEC) halved __attribute__((aligned(1)));
    shorts low = packssdw(v[0], v[count > 1]);
    chars bytes = packsswb(low, count > 2 ? packssdw(v[2], v[3]) : low);
    ivec words = __builtin_astype(pmaxsb(bytes, __builtin_astype((uvec)0x81818181u, chars)), ivec).PACKED_IN_ORDER;
    if (count == 4) *(global whole *)to = words;
    else if (count == 2) *(global halved *)to = JOIN(as_short, VEC)(words.lo);
    else BYTES(to) = JOIN(as_char, VEC)(words.lo.lo);
#else
    UNROLLED_UP_TO(4, i, count) BYTES(to + i * VEC) = to_bvec(v[i] < -127 ? -127 : v[i] > 127 ? 127 : v[i]);
#endif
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
            char##size index = *(global char##size *)values; \
            index ^= __builtin_astype((words)(sign * 0x80808080u), char##size); \
            UNROLLED(i, 8) { \
                int4 row = ((global const int4 *)(table + 256))[8 * sign + i]; \
                result ^= pshufb##size(__builtin_astype((words)repeated_row, char##size), index); \
                index = psubsb##size(index, __builtin_astype((words)0x10101010, char##size)); \
            } \
        } \
        *(global char##size *)values = result; \
    }

DEFINE_LOOK_UP(32, int8, "llvm.x86.avx2.pshuf.b", (row, row))
#if INSTRUCTIONS == AMX
// vpermi2b replaces each index by one of 128 bytes. It belongs to AVX-512 VBMI, which came before AMX.
INLINE void look_up_64(global const char *table, global char *values) {
    chars index = __builtin_astype(*(global unaligned_line *)values, chars);
    global const ivec *quarters = (global const ivec *)table;
    chars found[2] = {index, index};
    UNROLLED(i, 2) __asm__("vpermi2b %2, %1, %0" : "+v"(found[i]) : "v"(quarters[2 * i]), "v"(quarters[2 * i + 1]));
    chars negative = index < __builtin_astype((ivec)0, chars);
    *(global unaligned_line *)values = __builtin_astype((found[0] & ~negative) | (found[1] & negative), ivec);
}
#elif VEC == 16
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
