/* Resizes that need no multiplies: the nearest kernels, and the linear ones at a camera's usual sizes.
 *
 * From 1080p to 360 x 640, each output lies on a source pixel, and the linear kernel gives that pixel. From 720p it
 * lies between four, and the kernel gives their rounded mean, as area does. Both are read off the taps, not the sizes.
 */
#include <string.h>

#include "cp_internal.h"

#define MOST_WINDOWS 4 /* a place is a byte */

static int only_picks(const cp_taps *taps) {
    for (int32_t i = 0; i < taps->outputs; i++)
        if (taps->low[2 * i] != 1 << taps->bits || taps->low[2 * i + 1]) return 0;
    return 1;
}

static int only_halves(const cp_taps *taps) {
    const int32_t half = (1 << taps->bits) / 2;
    for (int32_t i = 0; i < taps->outputs; i++)
        if (taps->low[2 * i] != half || taps->low[2 * i + 1] != half || taps->first[i] != taps->start + 2 * i) return 0;
    return taps->end == taps->start + 2 * taps->outputs;
}

cp_shortcut cp_shortcut_of(const cp_pass *pass, const cp_filter *filter) {
    if (!pass->kernel.filter || filter->down.width != 2 || filter->across.width != 2) return CP_NO_SHORTCUT;
    if (filter->arithmetic != CP_TRUNCATE_ROWS && filter->arithmetic != CP_ROUND_ONCE) return CP_NO_SHORTCUT;
    if (only_picks(&filter->down) && only_picks(&filter->across)) return CP_ONLY_PICKS;
    return only_halves(&filter->down) && only_halves(&filter->across) ? CP_ONLY_HALVES : CP_NO_SHORTCUT;
}

void cp_halve(const cp_pass *pass, const cp_filter *filter, const cp_source *source, const cp_sink *sink,
              cp_arena *arena) {
    const cp_taps *down = &filter->down, *across = &filter->across;
    const uint64_t row_bytes = (uint64_t)pass->axis[1].source * CP_CONVERTED_BYTES;
    uint8_t *upper = cp_take(arena, row_bytes), *lower = cp_take(arena, row_bytes), *buffer = cp_take(arena, row_bytes);
    for (int32_t y = 0; arena->memory && y < down->outputs; y++) {
        uint8_t *result = cp_place_for_row(sink, y, &source->pixel, buffer);
        source->loops->halve(cp_read_row(source, down->first[y], across->start, across->end, upper),
                             cp_read_row(source, down->first[y] + 1, across->start, across->end, lower),
                             (size_t)source->pixel.bytes, (size_t)across->outputs, result);
        cp_write_row(sink, y, result, &source->pixel);
    }
}

/* What to pick from each row. The offsets never fall. */
typedef struct {
    int32_t count, row_bytes;
    int32_t *offsets;
    cp_shuffle shuffle; /* with no windows if the bytes lie too far apart, or the row is too short */
} picks;

static picks take_picks(int32_t count, cp_arena *arena) {
    picks p = {.count = count, .shuffle.blocks = cp_whole_blocks(count) / CP_BLOCK};
    p.offsets = cp_take(arena, (uint64_t)count * sizeof(int32_t));
    p.shuffle.starts = cp_take(arena, (uint64_t)p.shuffle.blocks * sizeof(int32_t));
    p.shuffle.places = cp_take(arena, (uint64_t)p.shuffle.blocks * CP_BLOCK);
    return p;
}

static void plan_shuffle(picks *p) {
    cp_shuffle *shuffle = &p->shuffle;
    int32_t farthest = 0;
    for (int32_t x = 0; x < p->count; x += CP_BLOCK)
        farthest = cp_max(farthest, p->offsets[cp_min(x + CP_BLOCK, p->count) - 1] - p->offsets[x]);
    const int32_t windows = farthest / CP_WINDOW + 1;
    if (windows > MOST_WINDOWS || windows * CP_WINDOW > p->row_bytes) return;
    shuffle->windows = windows;
    for (int32_t block = 0, x = 0; block < shuffle->blocks; block++) {
        const int32_t start = shuffle->starts[block] = cp_min(p->offsets[x], p->row_bytes - windows * CP_WINDOW);
        for (int i = 0; i < CP_BLOCK; i++, x++)
            shuffle->places[x] = (uint8_t)(p->offsets[cp_min(x, p->count - 1)] - start);
    }
}

/* The CPU can't foresee which row comes `next`, so it is told. */
static void pick_bytes(const uint8_t *row, const uint8_t *next, const picks *p, const cp_loops *loops,
                       uint8_t *restrict out) {
    if (p->shuffle.windows)
        loops->shuffle(row, next, &p->shuffle, out);
    else
        for (int32_t x = 0; x < p->count; x++) out[x] = row[p->offsets[x]];
}

/* Colour pixels, as words of four bytes. */
static void pick_words(const uint8_t *row, const uint8_t *next, const picks *p, uint8_t *restrict out) {
    enum { UNROLLED = 8 };
    const int32_t *offsets = p->offsets;
    size_t x = 0, whole = (size_t)p->count;
    while (whole && offsets[whole - 1] + 4 > p->row_bytes) whole--;
    for (; x + UNROLLED <= whole; x += UNROLLED) {
        CP_PREFETCH(next, offsets[x]);
        for (size_t k = 0; k < UNROLLED; k++) memcpy(out + 4 * (x + k), row + offsets[x + k], 4);
    }
    for (; x < (size_t)p->count; x++) memcpy(out + 4 * x, row + offsets[x], 3);
}

static int32_t picked(const cp_taps *taps, int32_t output) {
    return cp_clamp(taps->first[cp_min(output, taps->outputs - 1)], taps->start, taps->end - 1);
}

typedef struct {
    const cp_taps *down, *across;
    const cp_source *source;
    picks pixels, chroma;
    uint8_t *buffer, *planes[3], *result;
} job;

static void plan_picks_of_rows(job *j) {
    const int32_t bytes = j->source->pixel.bytes;
    j->pixels.row_bytes = (j->across->end - j->across->start) * bytes;
    for (int32_t x = 0; x < j->pixels.count; x++)
        j->pixels.offsets[x] = (picked(j->across, x) - j->across->start) * bytes;
    if (bytes == 1) plan_shuffle(&j->pixels);
}

static void pick_from_row(const job *j, int32_t y) {
    const int32_t start = j->across->start, end = j->across->end;
    const uint8_t *row = cp_read_row(j->source, picked(j->down, y), start, end, j->buffer);
    const uint8_t *next = j->source->in_place ? cp_read_row(j->source, picked(j->down, y + 1), start, end, NULL) : row;
    if (j->source->pixel.bytes == 1)
        pick_bytes(row, next, &j->pixels, j->source->loops, j->result);
    else
        pick_words(row, next, &j->pixels, j->result);
}

static void plan_picks_of_yuv(job *j) {
    const cp_yuv_row row = cp_yuv_row_of(j->source->image, 0);
    const int32_t last = j->source->image->size.width - 1;
    j->pixels.row_bytes = last * row.luma_step + 1;
    j->chroma.row_bytes = last / 2 * row.chroma_step + 1;
    for (int32_t x = 0; x < j->pixels.count; x++) {
        const int32_t column = j->source->left + picked(j->across, x);
        j->pixels.offsets[x] = column * row.luma_step;
        j->chroma.offsets[x] = column / 2 * row.chroma_step;
    }
    plan_shuffle(&j->pixels);
    plan_shuffle(&j->chroma);
}

/* The samples are picked first, so that only the pixels that stay are converted. */
static void pick_from_yuv(const job *j, int32_t y) {
    const cp_loops *loops = j->source->loops;
    const cp_yuv_row row = cp_yuv_row_of(j->source->image, j->source->top + picked(j->down, y));
    const cp_yuv_row next = cp_yuv_row_of(j->source->image, j->source->top + picked(j->down, y + 1));
    pick_bytes(row.y, next.y, &j->pixels, loops, j->planes[0]);
    pick_bytes(row.u, next.u, &j->chroma, loops, j->planes[1]);
    pick_bytes(row.v, next.v, &j->chroma, loops, j->planes[2]);
    loops->yuv_to_rgbx(j->planes[0], j->planes[1], j->planes[2], (size_t)j->pixels.count, 0,
                       &cp_yuv_rules[j->source->image->yuv], j->result);
}

void cp_pick_pixels(const cp_pass *pass, const cp_filter *filter, const cp_source *source, const cp_sink *sink,
                    cp_arena *arena) {
    const int32_t width = pass->axis[1].kept;
    job j = {.down = &filter->down, .across = &filter->across, .source = source};
    j.pixels = take_picks(width, arena);
    j.chroma = take_picks(width, arena);
    j.buffer = cp_take(arena, (uint64_t)pass->axis[1].source * CP_CONVERTED_BYTES);
    for (int c = 0; c < 3; c++) j.planes[c] = cp_take(arena, (uint64_t)cp_whole_blocks(width));
    j.result = cp_take(arena, (uint64_t)cp_whole_blocks(width) * 4);
    if (!arena->memory) return;

    const int is_yuv = cp_is_yuv(source->image->format) && source->is_inside && !source->gray;
    cp_pixel pixel = source->pixel;
    if (pixel.bytes == 3) pixel.bytes = 4;
    (is_yuv ? plan_picks_of_yuv : plan_picks_of_rows)(&j);
    for (int32_t y = 0; y < j.down->outputs; y++) {
        if (y == 0 || picked(j.down, y) != picked(j.down, y - 1)) (is_yuv ? pick_from_yuv : pick_from_row)(&j, y);
        cp_write_row(sink, y, j.result, &pixel);
    }
}
