// The one instruction that int8 rests on: sum + the dot product of four signed bytes by four, each packed in an int.
//
// DOT  one of the constants below

#define PLAIN 0
#define DP4A 1     // NVIDIA, from compute capability 6.1
#define SDOT4 2    // AMD, from Vega 20 to RDNA 2, and CDNA
#define SUDOT4 3   // AMD, from RDNA 3
#define KHRONOS 4  // cl_khr_integer_dot_product
#define ARM 5      // cl_arm_integer_dot_product_int8

#if DOT == ARM
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#endif

static inline int dot4(int sum, int a, int b) {
#if DOT == DP4A
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
#elif DOT == SDOT4
    return __builtin_amdgcn_sdot4(a, b, sum, false);
#elif DOT == SUDOT4
    return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#elif DOT == KHRONOS
    return sum + dot_4x8packed_ss_int(as_uint(a), as_uint(b));
#elif DOT == ARM
    return sum + arm_dot(as_char4(a), as_char4(b));
#else
    int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
    return sum + products.x + products.y + products.z + products.w;
#endif
}
