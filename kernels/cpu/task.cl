// What every task is given, and the few things that plain OpenCL C cannot say.

// PoCL emits a kernel's body three times, but a function that is kept out of line only once.
#define NOINLINE static __attribute__((noinline))

// For an `n` that only becomes a constant when the function is inlined: LLVM tries to unroll before that, just once.
#define UNROLLED_UP_TO(limit, i, n) UNROLLED(i, limit) if (i < (n))

#define EACH_VECTOR(c, vectors) _Pragma("unroll 1") for (long c = 0; c < (vectors) * VEC; c += VEC)

// OpenCL's own prefetch() does nothing on PoCL, and is slow on Intel's runtime.
#if defined(__x86_64__) || defined(__aarch64__) || INTEL_RUNTIME
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address), 0, 2)
#else
#define PREFETCH(address) prefetch((global const char *)(address), 1)
#endif

typedef struct {
    global float *arena;
    global const float *data;  // weights, tables and the tasks' arguments. Offsets into it count 4-byte words
    global float *shared;      // scratch memory for all workers, which lasts from one task to the next
    global float *own;         // scratch memory for this worker
    global float *own_end;
    int images;
} Memory;

// The last four are only in int8's program.
enum {
    DIRECT, WINOGRAD_BLOCKS, WINOGRAD_INPUT, WINOGRAD_GEMM, WINOGRAD_OUTPUT, DEPTHWISE, POOL,
    QUANTIZE, DEQUANTIZE, COPY, GATHER
};

typedef struct {
    int kind, args;
    int items;  // for each image, except that WINOGRAD_GEMM covers the batch at once
} Task;

// One instruction each, where fmax and fmin take several to handle NaN. A NaN in `b` is passed on.
INLINE vec vmax(vec a, vec b) { return a > b ? a : b; }
INLINE vec vmin(vec a, vec b) { return a < b ? a : b; }

INLINE int imin(int a, int b) { return a < b ? a : b; }
INLINE int imax(int a, int b) { return a > b ? a : b; }

// Where the i-th of `parts` nearly equal runs of `total` things starts.
INLINE int part_start(int total, int i, int parts) { return (ulong)total * i / parts; }
