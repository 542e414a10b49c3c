#define INTERFACE 2
#define INT8 1
#define VEC_SIZE 8
#define LANE_NUM 4
#define WORD_SIZE 4
#define LOAD_SIZE 32
#define MAX_STEPS 64
#define MAX_WIDTH 64
#define CHANNEL_DEPTH 8
#define MIN_WIDTH 16
#define TABLE_BANKS 4
// The FPGA pipeline: single-work-item kernels that run at the same time, launched together once for each pass.
//
//   memory -> mem_read -(windows)-> conv -(sums)-> max_pool -(results)-> mem_write -> memory
//
// Feature maps are NHWC, in one arena. Filters go in groups of LANE_NUM; each group sweeps the whole map, row by row.
// Every shape is an argument, and the host must make the kernels' counts agree, or a channel waits for ever.
//
// INTERFACE      the version of the kernels' arguments and layouts
// INT8           1 for int8 values with int32 sums, 0 for float
// VEC_SIZE       input channels in each cycle: a power of two
// LANE_NUM       filters in each cycle
// WORD_SIZE      channels that mem_write stores in each cycle: it divides VEC_SIZE and LANE_NUM
// LOAD_SIZE      weights that conv loads in each cycle: it divides VEC_SIZE * LANE_NUM
// MAX_STEPS      vectors in the largest window
// MAX_WIDTH      pixels in a line buffer of the pool
// MIN_WIDTH      the fewest pixels that the pool is asked to sweep in a row
// TABLE_BANKS    LANE_NUM rounded up to a power of two, or 0 for a circuit without tables
// CHANNEL_DEPTH  of each channel

#pragma OPENCL EXTENSION cl_intel_channels : enable

#define TASK __kernel __attribute__((max_global_work_dim(0))) void
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define VALUES(count) struct __attribute__((aligned((count) * sizeof(value)))) { value at[count]; }

#if INT8
typedef char value;
#define LOWEST (-128)
#else
typedef float value;
#define LOWEST (-INFINITY)
#endif

typedef VALUES(VEC_SIZE) Vec;                  // consecutive input channels of one pixel
typedef struct { value at[LANE_NUM]; } Lanes;  // consecutive output channels of one pixel

channel Vec windows __attribute__((depth(CHANNEL_DEPTH)));
channel Lanes sums __attribute__((depth(CHANNEL_DEPTH)));
channel Lanes results __attribute__((depth(CHANNEL_DEPTH)));

// mem_read: sends the window of every output pixel, once for each group of filters, as [column][row][vec].
//
// A tile is the input of a run of outputs in one row. It is fetched once, into one bank of a ping-pong buffer, while
// the overlapping windows of the tile before are sent from the other. A bank is [column][row][vec].
// Addresses count Vecs. Padding, and channels past the last, are sent as zeros.
//
// Macros: VEC_SIZE, MAX_STEPS

TASK mem_read(__global const Vec *restrict arena,
              __global const int *restrict bands,  // the first Vec of a pixel that each group reads
              int groups, int vecs,                // and how many it reads
              int offset, int pitch, int channels, int height, int width,
              int top, int left, int stride_y,
              int row_dy, int row_step,            // from one row of the window to the next, in y and in memory
              int out_height, int tiles,           // tiles in each row
              int tile_dx, int tile_columns,       // a tile's distance from the last, and its width, in input pixels
              int fetches, int sends, int last_sends,  // Vecs in a tile, in its windows, and in those of a row's last
              int steps, int column_size,          // Vecs in a window, and in one of its columns
              int column_gap, int window_step) {   // in a bank: what dilation skips, and from one window to the next
    Vec banks[2][MAX_STEPS];
    int group = 0;
    int out_y = 0;
    int tile = 0;
    int tile_y = -top;
    int tile_x = -left;
    int bank = 0;
    int to_send = 0;

    while (group < groups || to_send > 0) {
        const int to_fetch = group < groups ? fetches : 0;
        const int band = group < groups ? bands[group] : 0;
        int row_start = offset + (tile_y * width + tile_x) * pitch + band;
        int pixel = row_start;
        int y = tile_y;
        int column = 0;
        int vec = 0;
        int row_slot = 0;
        int slot = 0;
        int window = 0;
        int from = 0;
        int step = 0;
        int in_column = 0;

        // One bank is only written here, and the other only read.
        #pragma ivdep array(banks)
        for (int i = 0; i < max(to_fetch, to_send); i++) {
            if (i < to_fetch) {
                const int x = tile_x + column;
                const int remaining = channels - (band + vec) * VEC_SIZE;
                Vec fetched = {{0}};
                if (y >= 0 && y < height && x >= 0 && x < width && remaining > 0) fetched = arena[pixel + vec];
                UNROLLED(c, VEC_SIZE) fetched.at[c] = c < remaining ? fetched.at[c] : 0;
                banks[bank][slot + vec] = fetched;
                if (++vec == vecs) {
                    vec = 0;
                    pixel += pitch;
                    slot += column_size;
                    if (++column == tile_columns) {
                        column = 0;
                        y += row_dy;
                        row_start += row_step;
                        pixel = row_start;
                        row_slot += vecs;
                        slot = row_slot;
                    }
                }
            }
            if (i < to_send) {
                write_channel_intel(windows, banks[bank ^ 1][from++]);
                if (++in_column == column_size) {
                    in_column = 0;
                    from += column_gap;
                }
                if (++step == steps) {
                    step = 0;
                    window += window_step;
                    from = window;
                }
            }
        }

        bank ^= 1;
        to_send = group == groups ? 0 : tile == tiles - 1 ? last_sends : sends;
        tile_x += tile_dx;
        if (group < groups && ++tile == tiles) {
            tile = 0;
            tile_x = -left;
            tile_y += stride_y;
            if (++out_y == out_height) {
                out_y = 0;
                tile_y = -top;
                group++;
            }
        }
    }
}

// conv: VEC_SIZE x LANE_NUM multiply-accumulates in each cycle, then the epilogue: the bias and the activation.
//
// A group's weights, [step][VEC_SIZE][LANE_NUM], are loaded once and stay on the chip for the whole feature map.
// Each filter has an Epilogue. In int8 it also rescales the sum: (sum * gain) >> shift, rounded half up, and saturated.
// An activation such as mish is then looked up in the lane's table, which has a result for each byte.
//
// Macros: INT8, VEC_SIZE, LANE_NUM, LOAD_SIZE, MAX_STEPS, TABLE_BANKS

#define LOADS (VEC_SIZE * LANE_NUM / LOAD_SIZE)
typedef VALUES(LOAD_SIZE) Load;

typedef struct { int bias, gain, negative_gain, shift; } Int8Epilogue;
typedef struct { float bias, slope; } FloatEpilogue;

#if INT8
#define PARTIALS 1
typedef int sum;
typedef Int8Epilogue Epilogue;

// One DSP block multiplies two pairs of narrow numbers and adds the products. For the compiler to see that, the two
// are summed before they meet the accumulator, and every width is stated. 2 * 127 * 127 fits in a short.
short product_pair(char a, char b, char c, char d) { return (short)((short)a * (short)b) + (short)((short)c * (short)d); }

value run_epilogue(sum total, Epilogue e) {
    total += e.bias;
    const long scaled = (long)total * (short)(total < 0 ? e.negative_gain : e.gain);
    return clamp((scaled + (1L << e.shift >> 1)) >> e.shift, -127L, 127L);
}
#else
// A float addition takes several cycles, so a sum goes round a shift register of as many partial sums.
#define PARTIALS 8
typedef float sum;
typedef FloatEpilogue Epilogue;

value run_epilogue(sum total, Epilogue e) {
    total += e.bias;
    return total < 0 ? total * e.slope : total;
}
#endif

TASK conv(__global const Load *restrict weights, __global const Epilogue *restrict epilogues,
          int groups, int steps, int pixels
#if TABLE_BANKS
          , int looks_up, __global const Lanes *restrict entries  // [group][byte]
#endif
) {
#if TABLE_BANKS
    value __attribute__((memory, numbanks(TABLE_BANKS), bankwidth(1))) tables[256][TABLE_BANKS];
#endif
    Load filters[MAX_STEPS][LOADS];
    Epilogue lanes[LANE_NUM];
    int loaded = 0;

    for (int group = 0; group < groups; group++) {
        for (int l = 0; l < LANE_NUM; l++) lanes[l] = epilogues[group * LANE_NUM + l];
        for (int step = 0, part = 0; step < steps;) {
            filters[step][part] = weights[loaded++];
            if (++part == LOADS) {
                part = 0;
                step++;
            }
        }

#if TABLE_BANKS
        for (int byte = 0; byte < (looks_up ? 256 : 0); byte++) {
            const Lanes entry = entries[group * 256 + byte];
            UNROLLED(l, LANE_NUM) tables[byte][l] = entry.at[l];
        }
#endif

        sum partials[PARTIALS][LANE_NUM];
        UNROLLED(p, PARTIALS) UNROLLED(l, LANE_NUM) partials[p][l] = 0;
        for (int pixel = 0, step = 0; pixel < pixels;) {
            const Vec x = read_channel_intel(windows);
            sum dot[LANE_NUM];
            UNROLLED(l, LANE_NUM) dot[l] = 0;
#define WEIGHT(c, l) filters[step][((c) * LANE_NUM + (l)) / LOAD_SIZE].at[((c) * LANE_NUM + (l)) % LOAD_SIZE]
#if INT8 && VEC_SIZE > 1
            UNROLLED(c, VEC_SIZE / 2) UNROLLED(l, LANE_NUM)
                dot[l] += product_pair(x.at[2 * c], WEIGHT(2 * c, l), x.at[2 * c + 1], WEIGHT(2 * c + 1, l));
#else
            UNROLLED(c, VEC_SIZE) UNROLLED(l, LANE_NUM) dot[l] += x.at[c] * WEIGHT(c, l);
#endif
            UNROLLED(l, LANE_NUM) dot[l] += partials[0][l];
            UNROLLED(p, PARTIALS - 1) UNROLLED(l, LANE_NUM) partials[p][l] = partials[p + 1][l];
            UNROLLED(l, LANE_NUM) partials[PARTIALS - 1][l] = dot[l];

            if (++step == steps) {
                Lanes out;
                UNROLLED(p, PARTIALS - 1) UNROLLED(l, LANE_NUM) dot[l] += partials[p][l];
                UNROLLED(l, LANE_NUM) out.at[l] = run_epilogue(dot[l], lanes[l]);
#if TABLE_BANKS
                if (looks_up) UNROLLED(l, LANE_NUM) out.at[l] = tables[(uchar)out.at[l]][l];
#endif
                write_channel_intel(sums, out);
                UNROLLED(p, PARTIALS) UNROLLED(l, LANE_NUM) partials[p][l] = 0;
                step = 0;
                pixel++;
            }
        }
    }
}

// max_pool: the maximum of windows of up to 3x3 at any stride, on a stream of pixels. A 1x1 window passes them on.
//
// Two registers hold the pixels to the left, and two line buffers, [x][LANE_NUM], the rows' maxima above. It sweeps
// `rows` x `columns` places, which may reach past the map, and sends a result at each window's last corner.
//
// Macros: LANE_NUM, MAX_WIDTH, MIN_WIDTH

// The largest of `newest` and of the `count` values before it, where `count` is 0, 1 or 2.
Lanes largest(Lanes newest, Lanes older, Lanes oldest, int count) {
    UNROLLED(l, LANE_NUM) {
        if (count > 0 && older.at[l] > newest.at[l]) newest.at[l] = older.at[l];
        if (count > 1 && oldest.at[l] > newest.at[l]) newest.at[l] = oldest.at[l];
    }
    return newest;
}

TASK max_pool(int groups, int height, int width, int rows, int columns, int size_y, int size_x,
              int first_y, int first_x,  // the last corner of the first window
              int stride_y, int stride_x, int out_height, int out_width) {
    Lanes above[MAX_WIDTH], two_above[MAX_WIDTH], outside;
    UNROLLED(l, LANE_NUM) outside.at[l] = LOWEST;
    Lanes left = outside;
    Lanes two_left = outside;
    int y = 0;
    int x = 0;
    int corner_y = first_y;
    int corner_x = first_x;
    int out_y = 0;
    int out_x = 0;

    // A place in a line buffer is used again a whole row later.
    #pragma ivdep safelen(MIN_WIDTH)
    for (int group = 0; group < groups;) {
        Lanes pixel = outside;
        if (y < height && x < width) pixel = read_channel_intel(sums);
        Lanes best = largest(pixel, left, two_left, min(x, size_x - 1));
        two_left = left;
        left = pixel;
        if (size_y > 1) {
            const Lanes older = above[x];
            const Lanes oldest = two_above[x];
            two_above[x] = older;
            above[x] = best;
            best = largest(best, older, oldest, min(y, size_y - 1));
        }

        if (y == corner_y && x == corner_x && out_y < out_height && out_x < out_width) {
            write_channel_intel(results, best);
            corner_x += stride_x;
            out_x++;
        }
        if (++x == columns) {
            x = 0;
            corner_x = first_x;
            out_x = 0;
            if (y == corner_y) {
                corner_y += stride_y;
                out_y++;
            }
            if (++y == rows) {
                y = 0;
                corner_y = first_y;
                out_y = 0;
                group++;
            }
        }
    }
}

// mem_write: stores each result in its group's channels of the output, `repeat` x `repeat` times to upsample.
//
// Addresses count Words. The output may be a run of a wider map's channels, which is how routes cost nothing.
//
// Macros: LANE_NUM, WORD_SIZE

#define WORDS (LANE_NUM / WORD_SIZE)
typedef VALUES(WORD_SIZE) Word;

TASK mem_write(__global Word *restrict arena, int groups, int offset, int pitch,
               int words,  // of a pixel: the last group may have more lanes than the output has channels
               int height, int width, int repeat,
               int row_step, int block_step, int block_row_step) {  // to the next row, result and row of results
    Lanes result;
    int first = 0;
    int y = 0;
    int x = 0;
    int down = 0;
    int across = 0;
    int word = 0;
    int block_row = offset;
    int block = offset;
    int row = offset;
    int pixel = offset;

    for (int group = 0; group < groups;) {
        if (word == 0 && across == 0 && down == 0) result = read_channel_intel(results);
        Word out;
        UNROLLED(w, WORDS) if (w == word) UNROLLED(c, WORD_SIZE) out.at[c] = result.at[w * WORD_SIZE + c];
        if (first + word < words) arena[pixel + first + word] = out;

        if (++word < WORDS) continue;
        word = 0;
        pixel += pitch;
        if (++across < repeat) continue;
        across = 0;
        row += row_step;
        pixel = row;
        if (++down < repeat) continue;
        down = 0;
        block += block_step;
        row = block;
        pixel = block;
        if (++x < width) continue;
        x = 0;
        block_row += block_row_step;
        block = block_row;
        row = block_row;
        pixel = block_row;
        if (++y < height) continue;
        y = 0;
        block_row = offset;
        block = offset;
        row = offset;
        pixel = offset;
        first += WORDS;
        group++;
    }
}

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


// Lets the host check that a binary is the design it expects, before anything waits on a channel.
TASK identify(__global int *restrict design) {
    const int values[] = {INTERFACE, INT8, VEC_SIZE, LANE_NUM, MAX_STEPS, MAX_WIDTH};
    for (int i = 0; i < 6; i++) design[i] = values[i];
}
