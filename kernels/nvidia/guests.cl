// Guests are portable kernels that run as stages of a persistent kernel, where a launch would take longer than they do.
//
// A guest's kernel becomes a function, and a job calls it for some of one image's work-groups. Its Stage has one pixel
// for each image, a step for each work-group and a split for each job. Its arguments take the place of the fields
// before `image_pixels`. yolocl/backends/nvidia/guests.py writes the calls, in which a layer's sizes are constants.
//
// GUESTS        GUEST(number, call) for each call in use
// GROUP_SIZE    the work-items that run one
// sync_group()  their barrier

#ifdef GUESTS

#define VEC 4
#define HALF 1
#define KIND MAXIMUM
#define SIZES given
#define CONVOLVES given.convolves
#define SQUEEZES given.hidden

#define COMMON_KERNEL INLINE void
#define ARENA uint group_id, uint image_id, local vec *room, global stored *arena
#define LOCAL_ID (unhoisted_local_id() % GROUP_SIZE)
#define GROUP_ID group_id
#define GLOBAL_ID (group_id * GROUP_SIZE + LOCAL_ID)
#define IMAGE image_id
#define LOCAL_ARRAY(name, count) local vec *name = room
#define restrict  // what one guest only reads, another writes in the same launch

#undef UNROLLED
#include "common/combine.cl"
#include "common/copy.cl"
#include "common/pool.cl"
#include "common/select.cl"
#include "gpu/depthwise.cl"
#include "gpu/excite.cl"
#include "gpu/separable.cl"

#define GRID group, job->tile, room, arena
#define VALUE(type, word) (*(local const type *)((local const uint *)job + word))
#define ARRAY(word) ((global void *)(memory + VALUE(uint, word)))

// `room` is the job's local memory, and `memory` holds the guests' weights and scratch arrays.
INLINE void run_guest(Warp warp, local const Job *job, local vec *room, global stored *arena, global uchar *memory) {
    // These decide which barriers are met, and the assembler must see that they are uniform: see hopper/gemm.cl.
    uint guest = shfl(warp, job->stage.guest, 0);
    uint first = shfl(warp, job->first_step, 0);
    uint last = shfl(warp, job->last_step, 0);
    _Pragma("unroll 1") for (uint group = first; group < last; group++) {
        if (group != first) sync_group();
#define GUEST(number, call) if (guest == number) call;
        GUESTS
    }
}

#else
#define run_guest(warp, job, room, arena, memory)
#endif
