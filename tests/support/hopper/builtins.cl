// The types and built-in functions of OpenCL C that the Hopper kernel uses, on top of machine.c.

#include "opencl-c-base.h"

void yield(void);
void fail(void);
uint thread_id(void);
uint groups(void);
local char *shared_memory(void);
void bar_sync(uint name, uint threads);
void bar_warp(void);
uint shuffle(uint value, uint lane);
uint ballot(uint vote);
void mbarrier_start(uint address, uint count);
void mbarrier_count(uint address, uint arrivals, int bytes);
uint mbarrier_is_past(uint address, uint parity);
void mbarrier_await(uint address, uint parity);
void copy_to_shared(uint address, global const void *from, uint bytes);
void wgmma_issue(float *sums, int filters, ulong pixels, ulong weights);
void wgmma_commit(void);
void wgmma_wait(int leave_last);
float from_half(ushort bits);
uint to_half(float value);

#define asm __asm__
#define get_local_id(axis) ((size_t)thread_id())
#define get_num_groups(axis) ((size_t)groups())
#define barrier(fences) bar_sync(0, 512)
#define popcount __builtin_popcount
#define BUILTIN static __attribute__((overloadable))

#define ORDERED(type) \
    BUILTIN type min(type a, type b) { return a < b ? a : b; } \
    BUILTIN type max(type a, type b) { return a < b ? b : a; }
ORDERED(int)
ORDERED(uint)

#define BY_LANE(name, function) \
    BUILTIN float4 name(float4 v) { return (float4)(function(v.x), function(v.y), function(v.z), function(v.w)); }
BY_LANE(exp, __builtin_expf)
BY_LANE(expm1, __builtin_expm1f)
BY_LANE(tanh, __builtin_tanhf)
BY_LANE(floor, __builtin_floorf)

BUILTIN float fmax(float a, float b) { return __builtin_fmaxf(a, b); }
BUILTIN float2 fmax(float2 a, float2 b) { return __builtin_elementwise_max(a, b); }
BUILTIN float4 fmax(float4 a, float4 b) { return __builtin_elementwise_max(a, b); }
BUILTIN float4 fmin(float4 a, float4 b) { return __builtin_elementwise_min(a, b); }
BUILTIN float4 clamp(float4 v, float low, float high) { return fmin(fmax(v, low), high); }
BUILTIN float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
BUILTIN uint mul_hi(uint a, uint b) { return (ulong)a * b >> 32; }
BUILTIN float vload_half(int zero, const half *p) { return from_half(*(const ushort *)p); }
BUILTIN float vload_half(int zero, global const half *p) { return from_half(*(global const ushort *)p); }
BUILTIN void vstore_half(float v, int zero, global half *p) { *(global ushort *)p = to_half(v); }

BUILTIN float4 vload_half4(int zero, const half *p) {
    ushort4 bits = *(const ushort4 *)p;
    return (float4)(from_half(bits.x), from_half(bits.y), from_half(bits.z), from_half(bits.w));
}

BUILTIN void vstore_half4(float4 v, int zero, half *p) {
    *(ushort4 *)p = (ushort4)(to_half(v.x), to_half(v.y), to_half(v.z), to_half(v.w));
}
