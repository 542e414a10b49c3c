// Spreads a tensor over work-groups so that each can add up its pixels, channel by channel.
//
// A strip is `lanes` neighbouring vectors of channels, through all pixels. `parts` groups share a strip. A group's
// work-items form `rows` rows of `lanes`, and the rows of all those groups take the pixels in turns.
//
//   grid  strip + strips * (part + parts * whatever else the kernel counts), image

typedef struct {
    uint lanes, rows, strips, parts;
} Strips;

typedef struct {
    uint lane, row, strip, part, rest;
    uint vector;       // of the tensor's channels
    uint first, step;  // of this work-item's turns
    bool active;       // false for the work-items that are left over
} Place;

INLINE Place place_in(Strips s, Tensor t, uint group) {
    Place at;
    uint item = LOCAL_ID;
    at.lane = item % s.lanes;
    at.row = item / s.lanes;
    at.strip = group % s.strips;
    at.part = group / s.strips % s.parts;
    at.rest = group / s.strips / s.parts;
    at.vector = at.strip * s.lanes + at.lane;
    at.first = at.part * s.rows + at.row;
    at.step = s.parts * s.rows;
    at.active = at.row < s.rows && at.vector < t.span / VEC;
    return at;
}

// With the work-items in rows of `width`: the sum of this one's column, in a fixed order. Only the first row gets it.
INLINE vec column_sum(local vec *shared, vec value, uint width, uint rows) {
    uint item = LOCAL_ID;
    shared[item] = value;
    sync_group();
    if (item < width)
        for (uint row = 1; row < rows; row++) value += shared[row * width + item];
    return value;
}
