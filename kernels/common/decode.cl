// Decodes the boxes of all heads in one launch, and appends those above the threshold to a list.
// A work-item takes BOXES_PER_ITEM boxes.
//
// The list opens with a Candidate-sized header of two counters. Launches use them in turn, and each clears the
// other, so no extra launch has to. A counter goes on counting past `capacity`: the host then makes room and repeats.

#include "common/tensor.cl"
#include "common/grid.cl"

#define CLASS_RUN 10  // classes

enum { YOLO, GAUSSIAN_YOLO, REGION, DETECTION };

typedef struct {
    Tensor source;
    int kind, first_box, boxes_per_cell, classes, side;
    int box_fields;   // values of a box before its class scores
    int has_sigmoid;  // the network has applied the sigmoid already
    int squared;      // a size is its raw value squared
    int softmax;
    int anchors;      // where its anchors start in `anchors`
    int tree, runs;   // where its tree starts in `trees`, and how many runs of siblings that has
    float scale_xy;
    float corner;     // what to add to a position, in box sizes, to get the centre
} Head;

typedef struct {
    int image, origin, class_id;
    float score, x, y, width, height;
} Candidate;

typedef struct {
    global Candidate *rows;
    global uint *count;
    uint capacity;
    float thresh;
} CandidateList;

INLINE void append(CandidateList list, Candidate box, int class_id, float score) {
    uint at = atomic_inc(list.count);
    box.class_id = class_id;
    box.score = score;
    if (at < list.capacity) list.rows[at] = box;
}

// Half precision ends at 65,504. A value past that turns all that depends on it into infinity or NaN, which would pass
// no threshold, so such a box is listed with the class -1.
INLINE bool overflowed(CandidateList list, Candidate box, float value) {
    if (!HALF || isfinite(value)) return false;
    append(list, box, -1, 0.0f);
    return true;
}

INLINE float logistic(float x) { return 1.0f / (1.0f + exp(-x)); }

// What to subtract from a run's values so that e^x is their softmax: the largest, and the logarithm of the sum.
static float2 softmax_shift(global const stored *values, int start, int stop) {
    float largest = -FLT_MAX;
    float sum = 0.0f;
    for (int i = start; i < stop; i++) largest = fmax(largest, load1(values + i));
    for (int i = start; i < stop; i++) sum += exp(load1(values + i) - largest);
    return (float2)(largest, log(sum));
}

// A tree is the bounds of its runs, then each class's run and parent. Only a run's best class can be above 0.5.
static void append_tree_class(CandidateList list, Candidate box, Head head, global const stored *logits,
                              global const int *tree) {
    global const int *links = tree + head.runs + 1;
    for (int run = head.runs - 1; run >= 0; run--) {
        int best = tree[run];
        for (int i = best + 1; i < tree[run + 1]; i++) best = load1(logits + i) > load1(logits + best) ? i : best;
        float product = 1.0f;
        for (int node = best; node >= 0 && product > 0.5f; node = links[2 * node + 1]) {
            float2 shift = softmax_shift(logits, tree[links[2 * node]], tree[links[2 * node] + 1]);
            product *= exp(load1(logits + node) - shift.x - shift.y);
        }
        if (product > 0.5f) {
            append(list, box, best, product);
            return;
        }
    }
}

INLINE float class_score(Head head, float value, float2 shift) {
    return head.softmax ? exp(value - shift.x - shift.y)
           : head.has_sigmoid || head.kind == REGION ? value
                                                     : logistic(value);
}

static void decode_anchored(CandidateList list, Candidate box, Head head, global const stored *arena,
                            global const float2 *anchors, global const int *trees) {
    int slot = (box.origin - head.first_box) % head.boxes_per_cell;
    int cell = (box.origin - head.first_box) / head.boxes_per_cell;
    global const stored *p = arena + pixel_at(head.source, box.image, 0, cell)
                           + slot * (head.box_fields + head.classes);
    global const stored *logits = p + head.box_fields;
    float objectness = load1(logits - 1);
    if (overflowed(list, box, objectness)) return;
    if (!head.has_sigmoid) objectness = logistic(objectness);
    bool unbounded = head.kind == REGION && !head.softmax && !head.runs;  // raw class scores can exceed 1
    if (!(objectness > list.thresh) && !unbounded) return;

    int step = head.kind == GAUSSIAN_YOLO ? 2 : 1;
    float2 centre = (float2)(load1(p), load1(p + step));
    float2 size = (float2)(load1(p + 2 * step), load1(p + 3 * step));
    if (!head.has_sigmoid) centre = (float2)(logistic(centre.x), logistic(centre.y));
    centre = head.scale_xy * centre - 0.5f * (head.scale_xy - 1.0f)
           + (float2)(cell % head.source.width, cell / head.source.width);
    size = (head.squared ? 4.0f * size * size : exp(size)) * anchors[head.anchors + slot];
    centre = centre / (float2)(head.source.width, head.source.height) + head.corner * size;
    box.x = centre.x;
    box.y = centre.y;
    box.width = size.x;
    box.height = size.y;

    if (head.runs) {
        append_tree_class(list, box, head, logits, trees + head.tree);
        return;
    }
    if (head.kind == GAUSSIAN_YOLO) {
        float uncertainty = 0.0f;
        for (int i = 1; i < 8; i += 2) uncertainty += logistic(load1(p + i));
        objectness *= 1.0f - 0.25f * uncertainty;
    }
    float2 shift = head.softmax ? softmax_shift(logits, 0, head.classes) : (float2)0.0f;
    // Scores rise with their values, so a run's largest value shows whether to look at it. Its loads go out together.
    for (int start = 0; start < head.classes; start += CLASS_RUN) {
        float largest = -FLT_MAX;
        UNROLLED(i, CLASS_RUN) largest = fmax(largest, load1(logits + min(start + i, head.classes - 1)));
        if (!(objectness * class_score(head, largest, shift) > 0.99f * list.thresh)) continue;
        for (int i = start; i < min(start + CLASS_RUN, head.classes); i++) {
            float score = objectness * class_score(head, load1(logits + i), shift);
            if (score > list.thresh) append(list, box, i, score);
        }
    }
}

INLINE float load_flat(global const stored *arena, Tensor t, int image, int flat) {
    int pixels = t.height * t.width;
    return load1(arena + pixel_at(t, image, 0, flat % pixels) + flat / pixels);
}

// YOLOv1: the flat input is every cell's classes, then every box's confidence, then every box.
static void decode_detection(CandidateList list, Candidate box, Head head, global const stored *arena) {
    int index = box.origin - head.first_box;
    int cell = index / head.boxes_per_cell;
    int cells = head.side * head.side;
    int classes = cell * head.classes;
    int fields = cells * (head.classes + head.boxes_per_cell) + 4 * index;
    float confidence = load_flat(arena, head.source, box.image, cells * head.classes + index);
    if (overflowed(list, box, confidence)) return;
    float values[4];
    for (int i = 0; i < 4; i++) values[i] = load_flat(arena, head.source, box.image, fields + i);
    box.x = (cell % head.side + values[0]) / head.side;
    box.y = (cell / head.side + values[1]) / head.side;
    box.width = head.squared ? values[2] * values[2] : values[2];
    box.height = head.squared ? values[3] * values[3] : values[3];
    float largest = -FLT_MAX;
    float sum = 0.0f;
    if (head.softmax) {
        for (int i = 0; i < head.classes; i++)
            largest = fmax(largest, load_flat(arena, head.source, box.image, classes + i));
        for (int i = 0; i < head.classes; i++)
            sum += exp(load_flat(arena, head.source, box.image, classes + i) - largest);
    }
    for (int i = 0; i < head.classes; i++) {
        float value = load_flat(arena, head.source, box.image, classes + i);
        float score = confidence * (head.softmax ? exp(value - largest) / sum : value);
        if (score > list.thresh) append(list, box, i, score);
    }
}

COMMON_KERNEL decode(global const stored *arena, global const Head *heads, int head_count, int boxes,
                     global const float2 *anchors, global const int *trees,
                     global Candidate *found, int capacity, float thresh, int turn) {
    global uint *counters = (global uint *)found;
    CandidateList list = {found + 1, counters + turn, capacity, thresh};
    if (get_global_id(0) == 0 && get_global_id(1) == 0) counters[1 - turn] = 0;
    int first = get_global_id(0) * BOXES_PER_ITEM;
    for (int origin = first; origin < min(first + BOXES_PER_ITEM, boxes); origin++) {
        int h = head_count - 1;
        while (heads[h].first_box > origin) h--;
        Candidate box = {get_global_id(1), origin};
        if (heads[h].kind == DETECTION) decode_detection(list, box, heads[h], arena);
        else decode_anchored(list, box, heads[h], arena, anchors, trees);
    }
}
