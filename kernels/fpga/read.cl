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
