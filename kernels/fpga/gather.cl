// gather: moves single values by a table, for reorg and for routes and shortcuts that do not line up with a Vec.
//
// The table is [pixel][channel] of the output, and holds a place in the arena, or -1 for zero. Addresses count values.
// It runs alone, between passes, and never reads a place that it writes.
//
// Macros: none

TASK gather(__global value *restrict arena, __global const int *restrict table,
            int count, int offset, int pitch, int channels) {
    #pragma ivdep
    for (int i = 0, pixel = offset, c = 0; i < count; i++) {
        const int from = table[i];
        arena[pixel + c] = from < 0 ? 0 : arena[from];
        if (++c == channels) {
            c = 0;
            pixel += pitch;
        }
    }
}
