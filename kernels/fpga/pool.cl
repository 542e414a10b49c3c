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
