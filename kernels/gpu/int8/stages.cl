// The int8 stages other than dense convolution. A work-item takes four channels of a pixel, and axis 1 is the image.
//
// GROUP_SIZE  work-items in a group

#include "common/tensor.cl"
#include "gpu/int8/epilogue.cl"

#define STAGE_KERNEL kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void

// Declares `image`, `pixel` and `c`, and ends a work-item that lies past `pixels`.
#define FIND_ITEM(pixels, channels) \
    uint fours = ((channels) + 3) / 4; \
    int image = get_global_id(1); \
    int pixel = (uint)get_global_id(0) / fours; \
    int c = 4 * ((uint)get_global_id(0) - pixel * fours); \
    if (pixel >= (pixels)) return

// The source has `operands` maps side by side, and weights are [operand][tap][channel]. For a result that is pooled,
// a work-item takes a 2x2 block.
STAGE_KERNEL depthwise(global char *arena, global const char4 *weights, global const FourGains *gains,
                       global const char *tables, Tensor in, Window w, Epilogue e, int operands) {
    int run = HAS_POOLED ? 4 : 1;
    int channels = in.channels / operands;
    FIND_ITEM(e.height * e.width / run, channels);
    int4 largest = -127;
    Place p;
    ROLLED(corner, run) {
        p = place_of(e, pixel * run + corner);
        int4 sums = gains[c / 2].bias;
        global const char4 *weight = weights + c / 4;
        ROLLED(operand, operands) ROLLED(i, w.height) ROLLED(j, w.width) {
            int y = p.y * w.stride_y - w.top + i * w.dilation;
            int x = p.x * w.stride_x - w.left + j * w.dilation;
            if (contains(in, y, x)) {
                global const char *from = arena + byte_at(in, image, y, x) + operand * channels + c;
                char4 values = operands == 1 ? *(global const char4 *)from : vload4(0, from);
                sums += convert_int4(values) * convert_int4(*weight);
            }
            weight += fours;
        }
        int4 value = RESCALE(sums, gains[c / 2]);
        largest = max(largest, finish(arena, e, gains, tables, value, image, p.y * e.width + p.x, c));
    }
    if (HAS_POOLED) STORE_FOUR(arena, e.pooled, image, p.y / 2, p.x / 2, c, largest);
}

// `scales` has each four channels' scales, and then their reciprocals. A GPU's own division may be off by a bit or two,
// and one step of Newton's method is not.
STAGE_KERNEL quantize(global char *arena, Tensor in, Tensor out, global const float4 *scales) {
    FIND_ITEM(out.height * out.width, out.channels);
    float4 x = load((global const float *)arena + pixel_at(in, image, 0, pixel) + c);
    float4 scale = scales[c / 2];
    float4 reciprocal = scales[c / 2 + 1];
    x = isnan(x) ? 0.0f : clamp(x, -128.0f * scale, 128.0f * scale);
    float4 steps = x * reciprocal;
    steps = fma(fma(-steps, scale, x), reciprocal, steps);
    STORE_FOUR(arena, out, image, 0, pixel, c, saturated(steps + ROUNDER));
}

STAGE_KERNEL dequantize(global char *arena, Tensor in, Tensor out, global const float4 *scales) {
    FIND_ITEM(out.height * out.width, out.channels);
    float4 steps = convert_float4(FOUR_AT(arena, in, image, 0, pixel, c));
    store((global float *)arena + pixel_at(out, image, 0, pixel) + c, steps * scales[c / 2]);
}

STAGE_KERNEL max_pool(global char *arena, Tensor in, Tensor out, Window w) {
    FIND_ITEM(out.height * out.width, out.channels);
    int top = pixel / out.width * w.stride_y - w.top;
    int left = pixel % out.width * w.stride_x - w.left;
    char4 largest = -127;
    for (int y = max(top, 0); y < min(top + w.height, in.height); y++)
        for (int x = max(left, 0); x < min(left + w.width, in.width); x++)
            largest = max(largest, FOUR_AT(arena, in, image, y, x, c));
    FOUR_AT(arena, out, image, 0, pixel, c) = largest;
}

// Each pixel is repeated to the output's size. The tensors may be unaligned.
STAGE_KERNEL copy(global char *arena, Tensor in, Tensor out) {
    FIND_ITEM(out.height * out.width, out.channels);
    int repeat = out.height / in.height;
    global const char *from = arena + byte_at(in, image, pixel / out.width / repeat, pixel % out.width / repeat);
    for (int i = c; i < min(c + 4, out.channels); i++) arena[byte_at(out, image, 0, pixel) + i] = from[i];
}

// `places` has each value's place in the source, or -1 for zero.
STAGE_KERNEL gather(global char *arena, Tensor in, Tensor out, global const int *places) {
    FIND_ITEM(out.height * out.width, out.channels);
    for (int i = c; i < min(c + 4, out.channels); i++) {
        int place = places[pixel * out.channels + i];
        arena[byte_at(out, image, 0, pixel) + i] = place < 0 ? 0 : arena[byte_at(in, image, 0, 0) + place];
    }
}
