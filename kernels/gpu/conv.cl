// Convolution as an implicit GEMM, pixels x depth times depth x filters. gemm.cl describes its tiles and its grid.
//
// A work-item's sums are in registers. Both operands pass through local memory, which is double-buffered: while one
// step is multiplied, the next is on its way from global memory, so a step has a single barrier.
//
//   local pixels  [DEPTH][TILE_PIXELS + 4]        local filters, as a step of the weights  [DEPTH][TILE_FILTERS]
//
// HALF_MATH   1 to multiply in half precision, and add one step's products that way. The sums stay float
// DEPTH_LOOP  UNROLLED, or ROLLED to compile quickly

#include "gpu/gemm.cl"

#define ITEMS_ACROSS (TILE_FILTERS / ITEM_FILTERS)
#define ITEMS_DOWN (TILE_PIXELS / ITEM_PIXELS)
#define PIXEL_PITCH (TILE_PIXELS / 4 + 1)  // in vectors; the extra one spreads the transposing stores over the banks

#if HALF_MATH
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half scalar;
typedef half4 operand;
#define as_operand as_half4
#else
typedef float scalar;
typedef float4 operand;
#define as_operand widen
#endif

GEMM_KERNEL {
    local operand pixels[2][DEPTH][PIXEL_PITCH], filters[2][WEIGHT_VECTORS];
    LOCATE_TILE();
    vec sums[ITEM_FILTERS / 4][ITEM_PIXELS];
    UNROLLED(n, ITEM_FILTERS / 4) UNROLLED(m, ITEM_PIXELS) sums[n][m] = 0.0f;
    uint across = item % ITEMS_ACROSS;
    uint down = item / ITEMS_ACROSS;

    FETCH();
    for (uint buffer = 0; step < last_step; buffer ^= 1) {
        UNROLLED(i, PIXEL_LOADS) {
            local scalar *to = (local scalar *)pixels[buffer][row] + LOADED_PIXEL(i);
            operand x = as_operand(next_pixels[i]);
            to[0] = x.x;
            to[4 * PIXEL_PITCH] = x.y;
            to[8 * PIXEL_PITCH] = x.z;
            to[12 * PIXEL_PITCH] = x.w;
        }
        UNROLLED(i, WEIGHT_LOADS) if (LOADS_WEIGHT(i)) filters[buffer][i * ITEMS + item] = as_operand(next_weights[i]);
        if (++step < last_step) FETCH();  // before the barrier, so that the compiler cannot move it past the products
        barrier(CLK_LOCAL_MEM_FENCE);
#if HALF_MATH
        operand products[ITEM_FILTERS / 4][ITEM_PIXELS];
        UNROLLED(n, ITEM_FILTERS / 4) UNROLLED(m, ITEM_PIXELS) products[n][m] = 0;
#else
#define products sums
#endif
        DEPTH_LOOP(k, DEPTH) {
            operand w[ITEM_FILTERS / 4];
            UNROLLED(n, ITEM_FILTERS / 4) w[n] = filters[buffer][k * (TILE_FILTERS / 4) + n * ITEMS_ACROSS + across];
            UNROLLED(m, ITEM_PIXELS / 4) {
                operand x = pixels[buffer][k][m * ITEMS_DOWN + down];
                UNROLLED(n, ITEM_FILTERS / 4) {
                    products[n][4 * m] += x.x * w[n];
                    products[n][4 * m + 1] += x.y * w[n];
                    products[n][4 * m + 2] += x.z * w[n];
                    products[n][4 * m + 3] += x.w * w[n];
                }
            }
        }
#if HALF_MATH
        UNROLLED(n, ITEM_FILTERS / 4) UNROLLED(m, ITEM_PIXELS) sums[n][m] += convert_float4(products[n][m]);
#endif
    }

    vec quads[4 * QUADS];
    UNROLLED(m, ITEM_PIXELS) UNROLLED(n, ITEM_FILTERS / 4) quads[m / 4 * ITEM_FILTERS + 4 * n + m % 4] = sums[n][m];
    FINISH_TILE(quads, 4 * (quad / (ITEM_FILTERS / 4) * ITEMS_DOWN + down),
                4 * (quad % (ITEM_FILTERS / 4) * ITEMS_ACROSS + across));
}
