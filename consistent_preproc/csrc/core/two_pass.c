/* Pillow's and torch's filters, which round to bytes between the axes.
 *
 * Summing rows suits SIMD and summing along a row does not, so a strip of rows is transposed for the
 * horizontal pass. Only the rows that the next outputs need are kept, in a ring.
 */
#include "cp_internal.h"

#define CHUNK_PIXELS 192 /* of a strip that are transposed at a time, to stay in the first-level cache */

typedef struct {
    const cp_taps *down, *across;
    const cp_source *source;
    const cp_sink *sink;
    int32_t chunk, ring_rows;
    size_t wide_bytes, narrow_bytes; /* the room for a row before and after the horizontal pass */
    uint8_t *strip, *columns, *planes, *ring, *result;
    const uint8_t **ring_entries, **tap_rows;
} job;

/* The horizontal pass on `count` rows. Writes a whole strip, as one plane per channel in each row. */
static void resize_strip(const job *j, const uint8_t *rows[CP_STRIP], int32_t count, uint8_t *out) {
    const cp_loops *loops = j->source->loops;
    const cp_pixel *pixel = &j->source->pixel;
    const cp_taps *taps = j->across;
    for (int32_t r = count; r < CP_STRIP; r++) rows[r] = rows[0];
    for (int32_t from = 0, to = 1; from < taps->outputs; from = to++) {
        const int32_t start = taps->first[from];
        while (to < taps->outputs && taps->first[to] + taps->count[to] - start <= j->chunk) to++;
        const int32_t pixels = taps->first[to - 1] + taps->count[to - 1] - start;
        loops->to_columns(rows, (size_t)((start - taps->start) * pixel->bytes), (size_t)(pixels * pixel->bytes),
                          j->columns);
        loops->sum_columns(j->columns, pixel, taps, from, to, j->planes);
    }
    loops->to_rows(j->planes, (size_t)(taps->outputs * pixel->channels), out, j->narrow_bytes);
}

static void horizontal_first(const job *j) {
    const cp_taps *down = j->down, *across = j->across;
    const cp_pixel planes = cp_planes(j->source->pixel.channels, across->outputs);
    int32_t next = down->start;
    for (int32_t y = 0; y < down->outputs; y++) {
        for (; next < down->first[y] + down->count[y]; next += CP_STRIP) {
            const uint8_t *rows[CP_STRIP];
            const int32_t count = cp_min(CP_STRIP, down->end - next);
            for (int32_t r = 0; r < count; r++)
                rows[r] =
                    cp_read_row(j->source, next + r, across->start, across->end, j->strip + (size_t)r * j->wide_bytes);
            resize_strip(j, rows, count, j->ring + (size_t)((next - down->start) % j->ring_rows) * j->narrow_bytes);
        }
        int32_t slot = (down->first[y] - down->start) % j->ring_rows;
        for (int32_t k = 0; k < down->count[y]; k++) {
            j->tap_rows[k] = j->ring + (size_t)slot * j->narrow_bytes;
            slot = slot + 1 < j->ring_rows ? slot + 1 : 0;
        }
        j->source->loops->sum_rows(j->tap_rows, (size_t)(across->outputs * planes.channels), down, y, j->result);
        cp_write_row(j->sink, y, j->result, &planes);
    }
}

static void vertical_first(const job *j) {
    const cp_taps *down = j->down, *across = j->across;
    const cp_pixel planes = cp_planes(j->source->pixel.channels, across->outputs);
    const size_t bytes = (size_t)((across->end - across->start) * j->source->pixel.bytes);
    int32_t next = down->start;
    for (int32_t top = 0; top < down->outputs; top += CP_STRIP) {
        const uint8_t *rows[CP_STRIP];
        const int32_t count = cp_min(CP_STRIP, down->outputs - top);
        for (int32_t r = 0, y = top; r < count; r++, y++) {
            for (; next < down->first[y] + down->count[y]; next++) {
                uint8_t *buffer = j->ring + (size_t)(next % j->ring_rows) * j->wide_bytes;
                j->ring_entries[next % j->ring_rows] = cp_read_row(j->source, next, across->start, across->end, buffer);
            }
            for (int32_t k = 0; k < down->count[y]; k++)
                j->tap_rows[k] = j->ring_entries[(down->first[y] + k) % j->ring_rows];
            uint8_t *summed = j->strip + (size_t)r * j->wide_bytes;
            j->source->loops->sum_rows(j->tap_rows, bytes, down, y, summed);
            rows[r] = summed;
        }
        resize_strip(j, rows, count, j->result);
        for (int32_t r = 0; r < count; r++)
            cp_write_row(j->sink, top + r, j->result + (size_t)r * j->narrow_bytes, &planes);
    }
}

void cp_resize_in_two_passes(const cp_pass *pass, const cp_filter *filter, const cp_source *source, const cp_sink *sink,
                             cp_arena *arena) {
    const int32_t taps = filter->down.width, is_vertical_first = filter->vertical_first;
    job j = {.down = &filter->down, .across = &filter->across, .source = source, .sink = sink};
    j.chunk = cp_min(CHUNK_PIXELS + 2 * filter->across.width, pass->axis[1].source);
    j.ring_rows = is_vertical_first ? taps : (taps + 2 * CP_STRIP - 1) / CP_STRIP * CP_STRIP;
    j.wide_bytes = (size_t)pass->axis[1].source * CP_CONVERTED_BYTES;
    j.narrow_bytes = ((size_t)pass->axis[1].kept * 3 + 63) / 64 * 64;
    j.strip = cp_take(arena, (uint64_t)cp_min(CP_STRIP, pass->axis[0].source) * j.wide_bytes);
    j.columns = cp_take(arena, (uint64_t)CP_STRIP * (uint64_t)j.chunk * CP_CONVERTED_BYTES);
    j.planes = cp_take(arena, (uint64_t)CP_STRIP * j.narrow_bytes);
    j.ring = cp_take(arena, (uint64_t)j.ring_rows * (is_vertical_first ? j.wide_bytes : j.narrow_bytes));
    j.result = cp_take(arena, (uint64_t)(is_vertical_first ? CP_STRIP : 1) * j.narrow_bytes);
    j.ring_entries = cp_take(arena, (uint64_t)taps * sizeof(uint8_t *));
    j.tap_rows = cp_take(arena, (uint64_t)taps * sizeof(uint8_t *));
    if (arena->memory) (is_vertical_first ? vertical_first : horizontal_first)(&j);
}
