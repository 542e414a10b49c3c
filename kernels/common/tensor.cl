// Tensors, vectors and storage, for every kernel.
//
// A tensor is a feature map in NHWC order. Each image has an arena for its tensors, and a batch's arenas are adjacent:
//
//   | image 0: [ tensor a ][ tensor b ]... | image 1: ...      a pixel: | channels | padding | others' channels |
//   <------------ image_stride ----------->                             <------- span ------->
//                                                                       <-------------- pitch ----------------->
//
// VEC        channels in a vector: 1, 4, 8 or 16
// HALF       1 if tensors are stored as half. Arithmetic is float either way
// HALF_MATH  optional: 1 to convert through cl_khr_fp16's types, which on Mesa spares private memory

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)
#define ROLLED(i, n) _Pragma("unroll 1") for (int i = 0; i < (n); i++)
#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)

typedef struct {
    int offset, pitch, image_stride, channels, span, height, width, unused;
} Tensor;  // all zero for an optional tensor that is absent

typedef struct {
    int height, width, stride_y, stride_x, top, left, dilation, unused;
} Window;

// These are macros, since Mesa copies a struct into private memory to pass it to a function.
#define pixel_at(t, image, y, x) \
    ((uint)(image) * (t).image_stride + (t).offset + ((int)(y) * (t).width + (int)(x)) * (t).pitch)
#define contains(t, y, x) ((uint)(y) < (uint)(t).height && (uint)(x) < (uint)(t).width)

#if VEC == 1
typedef float vec;
#else
typedef JOIN(float, VEC) vec;
#endif

#if HALF
typedef ushort stored;
INLINE float widen1(stored bits) { return vload_half(0, (const half *)&bits); }
INLINE float load1(global const stored *p) { return vload_half(0, (global const half *)p); }
INLINE void store1(global stored *p, float v) { vstore_half(v, 0, (global half *)p); }
#else
typedef float stored;
INLINE float widen1(stored v) { return v; }
INLINE float load1(global const stored *p) { return *p; }
INLINE void store1(global stored *p, float v) { *p = v; }
#endif

// Halves are carried in pairs. NVIDIA's compiler would shuffle single ones between registers as soon as they are asked
// for, and so wait for a load that was meant to stay in flight.
#define PAIRS_OF_4 uint2
#define PAIRS_OF_8 uint4
#define PAIRS_OF_16 uint8

// `p` is aligned to a whole vector.
#if VEC == 1
#define load load1
#define store store1
#elif HALF && HALF_MATH
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef JOIN(PAIRS_OF_, VEC) stored_vec;
INLINE vec widen(stored_vec bits) { return JOIN(convert_float, VEC)(JOIN(as_half, VEC)(bits)); }
INLINE vec load(global const stored *p) { return widen(*(global const stored_vec *)p); }
INLINE void store(global stored *p, vec v) { *(global JOIN(half, VEC) *)p = JOIN(convert_half, VEC)(v); }
#elif HALF
// These go through a vector of bits, since NVIDIA's vloada_half reads global memory two bytes at a time.
typedef JOIN(PAIRS_OF_, VEC) stored_vec;

INLINE vec widen(stored_vec bits) { return JOIN(vload_half, VEC)(0, (const half *)&bits); }
INLINE vec load(global const stored *p) { return widen(*(global const stored_vec *)p); }

INLINE void store(global stored *p, vec v) {
    stored_vec bits;
    JOIN(vstore_half, VEC)(v, 0, (half *)&bits);
    *(global stored_vec *)p = bits;
}
#else
typedef vec stored_vec;
INLINE vec widen(vec v) { return v; }
INLINE vec load(global const stored *p) { return *(global const vec *)p; }
INLINE void store(global stored *p, vec v) { *(global vec *)p = v; }
#endif
