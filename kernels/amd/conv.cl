// Convolution as an implicit GEMM on the matrix cores of RDNA 3 and 4. gpu/gemm.cl describes its tiles and its grid.
//
// A wave makes 64 pixels x 2 * ITEM_FILTERS, in blocks of 16 x 16 whose rows are filters. Block m holds every fourth
// pixel from m, and the rows are read in a permuted order. So a lane ends with four consecutive pixels of eight
// consecutive filters, and the epilogue needs nothing from other lanes. Operands go in octets, of 8 rows of depth:
//
//   local pixels  [octet][64 pixels][m][16, and padding]    local filters, as a step of the weights  [block][octet][16]
//
// ITEM_PIXELS is 4, and DEPTH a multiple of 16.

#include "gpu/gemm.cl"
#include "amd/wmma.cl"

#define BLOCKS (ITEM_FILTERS / 8)  // of filters, in a wave
#define WAVES_ACROSS (TILE_FILTERS / (16 * BLOCKS))
#define OCTETS (DEPTH / 8)
#define BLOCK_PITCH 20  // this and the next padding spread a wave's stores over the banks
#define OCTET_PITCH (TILE_PIXELS / 16 * BLOCK_PITCH + 1)

// `first` is the lane's place in the first of two octets, which lie `pitch` apart.
INLINE fragment read_fragment(local const ushort8 *first, uint pitch, uint lane) {
#if RDNA == 3
    return (fragment)(first[0], first[pitch]);
#else
    return first[lane / 16 * pitch];
#endif
}

GEMM_KERNEL {
    local ushort8 pixels[2][OCTETS * OCTET_PITCH], filters[2][WEIGHT_VECTORS / 2];
    DECLARE_WAVES(ITEMS);
    LOCATE_TILE();
    float8 sums[BLOCKS][4];
    UNROLLED(n, BLOCKS) UNROLLED(m, 4) sums[n][m] = 0.0f;
    uint lane = item % WAVE;
    uint across = item / WAVE % WAVES_ACROSS;
    uint down = item / WAVE / WAVES_ACROSS;
    uint own_filter = RDNA == 3 ? lane % 2 * 8 + lane % 16 / 2 : lane % 16;  // undoes ROW_OF_SUM

    FETCH();
    for (uint buffer = 0; step < last_step; buffer ^= 1) {
        UNROLLED(i, PIXEL_LOADS) {
            uint pixel = LOADED_PIXEL(i);
            uint place = row / 8 * OCTET_PITCH + (pixel / 64 * 4 + pixel % 4) * BLOCK_PITCH + pixel % 64 / 4;
            ((local stored_vec *)pixels[buffer])[2 * place + row / 4 % 2] = next_pixels[i];
        }
        UNROLLED(i, WEIGHT_LOADS) if (LOADS_WEIGHT(i))
            ((local stored_vec *)filters[buffer])[i * ITEMS + item] = next_weights[i];
        if (++step < last_step) FETCH();
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLLED(k, OCTETS / 2) {
            local const ushort8 *columns = pixels[buffer] + 2 * k * OCTET_PITCH + 4 * down * BLOCK_PITCH + lane % 16;
            local const ushort8 *rows = filters[buffer] + (across * BLOCKS * OCTETS + 2 * k) * 16 + own_filter;
            fragment x[4];
            UNROLLED(m, 4) x[m] = read_fragment(columns + m * BLOCK_PITCH, OCTET_PITCH, lane);
            UNROLLED(n, BLOCKS) {
                fragment w = read_fragment(rows + n * OCTETS * 16, 16, lane);
                UNROLLED(m, 4) sums[n][m] = wmma(w, x[m], sums[n][m]);
            }
        }
    }

    vec quads[4 * QUADS];
    UNROLLED(n, BLOCKS) UNROLLED(m, 4) {
        quads[8 * n + m] = sums[n][m].lo;
        quads[8 * n + 4 + m] = sums[n][m].hi;
    }
    FINISH_TILE(quads, 64 * down + lane % 16 * 4, (across * BLOCKS + quad / 2) * 16 + lane / 16 * 8 + quad % 2 * 4);
}
