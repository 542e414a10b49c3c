// Divides a convolution into items: each is a band of the output's lines by a part of one group's filters.

typedef struct {
    int groups, group_vectors, part_vectors, bands;
} Split;

// Fills `patch`, but for its values, and returns the group. Oclgrind cannot run a function that returns a struct.
INLINE int locate_band(global const Epilogue *epilogue, global const Split *split, uint item, OutputPatch *patch) {
    uint parts = (split->group_vectors + split->part_vectors - 1) / split->part_vectors;
    uint band = item % split->bands;
    uint part = item / split->bands % parts;
    uint group = item / split->bands / parts % split->groups;
    int side = epilogue->pooled.span ? 2 : 1;
    int top = side * part_start(epilogue->height / side, band, split->bands);
    *patch = (OutputPatch){
        .image = item / split->bands / parts / split->groups,
        .top = top,
        .height = side * part_start(epilogue->height / side, band + 1, split->bands) - top,
        .width = epilogue->width,
        .first = group * split->group_vectors + part * split->part_vectors,
        .vectors = imin(split->part_vectors, split->group_vectors - part * split->part_vectors),
    };
    return group;
}
