// How the common kernels spread a tensor over work-items. Axis 1 of the grid is the image.
//
// GROUP_SIZE  work-items in a group. With 1, as on a CPU, a work-item takes a whole row; otherwise one element

// A kernel that starts with ARENA, and keeps to these macros, can also be a guest: see nvidia/guests.cl.
#ifndef GUESTS
#define COMMON_KERNEL kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
#define ARENA global stored *arena
#define LOCAL_ID ((uint)get_local_id(0))
#define GROUP_ID ((uint)get_group_id(0))
#define GLOBAL_ID ((uint)get_global_id(0))
#define IMAGE ((uint)get_global_id(1))
#define LOCAL_ARRAY(name, count) local vec name[count]
#define sync_group() barrier(CLK_LOCAL_MEM_FENCE)
#endif

// `unroll N` is a hint. Some compilers print a warning for each that they do not take, even with -w.
#pragma clang diagnostic ignored "-Wpass-failed"

// Runs the next statement with `image`, `y`, `x` and `c`, for c = 0, step, ... below `channels`.
#if GROUP_SIZE == 1
#define FOR_EACH(t, channels, step) \
    for (int image = IMAGE, y = GLOBAL_ID, x = 0; x < (t).width; x++) \
        for (int c = 0; c < (channels); c += (step))
#else
#define FOR_EACH(t, channels, step) \
    for (uint across = (channels) / (step), pixel = GLOBAL_ID / across; \
         pixel < (t).height * (t).width; pixel = UINT_MAX) \
        for (int image = IMAGE, y = pixel / (t).width, x = pixel - y * (t).width, \
                 c = (GLOBAL_ID - pixel * across) * (step); c >= 0; c = -1)
#endif

#define FOR_EACH_VECTOR(t) FOR_EACH(t, (t).span, VEC)
#define FOR_EACH_ELEMENT(t) FOR_EACH(t, (t).span, 1)
#define FOR_EACH_PIXEL(t) FOR_EACH(t, 1, 1)
