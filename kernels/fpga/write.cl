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
