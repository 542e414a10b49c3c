// Vectors of integers, and tensors of bytes in the arena of floats.
//
// The offset and the pitch of such a tensor count bytes. Its image_stride still counts floats. A task may read up to
// 64 bytes past a pixel's channels, if it weighs them with zero: the arena ends with that much room.

#define LINE 64  // bytes

typedef JOIN(int, VEC) ivec;
typedef JOIN(uint, VEC) uvec;  // for sums that may wrap
typedef JOIN(char, VEC) bvec __attribute__((aligned(1)));
typedef char16 unaligned_char16 __attribute__((aligned(1)));
typedef int16 unaligned_line __attribute__((aligned(1)));
typedef int unaligned_int __attribute__((aligned(1)));

#define to_ivec JOIN(convert_int, VEC)
#define to_bvec JOIN(convert_char, VEC)
#define to_vec JOIN(convert_float, VEC)
#define as_ivec JOIN(as_int, VEC)
#define as_uvec JOIN(as_uint, VEC)
#define as_vec JOIN(as_float, VEC)

#define BYTES(address) (*(global bvec *)(address))

INLINE global char *bytes_at(const Memory *memory, Tensor t, int image, int y, int x) {
    return (global char *)(memory->arena + (long)image * t.image_stride) + t.offset + ((long)y * t.width + x) * t.pitch;
}

INLINE global const int *ints_at(const Memory *memory, long place) { return (global const int *)memory->data + place; }

// Adding it to a float from -2^22 to 2^22 rounds that to the nearest integer, which is then in the lowest bits.
#define ROUNDER 12582912.0f
