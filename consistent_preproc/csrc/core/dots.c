/* Pillow's and torch's filters by dot products of four bytes, which need no transposes.
 *
 * Limbs. A weight of 22 bits is three signed bytes. Floors nest, so the sum of each limb is shifted down by 8 bits and
 * added to that of the next, and what is left is shifted by 6. torch's shorter weights are scaled up first.
 *
 * Across. A row is split into planes, and one shuffle puts four neighbouring pixels into each output's lane. Further
 * groups of four taps use the same shuffle, four pixels on.
 *
 * Down. A lane of an entry in the ring holds its column's last four rows, with the newest in the top byte. So the
 * vertical pass needs no shuffle: a group of taps is one entry, and the groups are counted back from the last tap.
 *
 * Signed pixels. ARM's instruction takes both sides as signed, so each pixel's top bit is flipped, which takes off 128.
 * A sum starts with what makes up for that, less 128, so that its result is flipped too.
 */
#include <string.h>

#include "cp_internal.h"

#define MOST_TAPS 64    /* beyond that the transposes of two_pass.c cost little */
#define MOST_WINDOW 128 /* of any instruction set */
#define MOST_GROUPS (MOST_TAPS / CP_DOT_TAPS)
#define LIMB_OFFSETS 0x808080 /* added to a weight, it leaves each signed byte plus 128 */

typedef struct {
    const cp_taps *down, *across;
    const cp_dot_loops *dots;
    const cp_source *source;
    cp_dot_taps taps;
    size_t pitch, entry_words; /* of a plane of the source's row, and of an entry */
    int32_t ring_rows;
    uint8_t *buffer, *planes, *result;
    uint32_t *ring;
} job;

static int32_t groups_for(int32_t taps) { return (taps + CP_DOT_TAPS - 1) / CP_DOT_TAPS; }

/* Whether every weight fits three signed bytes. Only a weight near 2 does not. */
static int fits_limbs(const cp_taps *taps) {
    const size_t count = (size_t)taps->outputs * (size_t)taps->width;
    const int16_t *top = taps->high ? taps->high : taps->low;
    const int32_t one = 1 << (taps->bits - (taps->high ? CP_LIMB_BITS : 0)), bound = 2 * one - one / 64;
    int fits = 1;
    for (size_t i = 0; i < count; i++) fits &= top[i] < bound && top[i] > -bound;
    return fits;
}

/* Writes an output's weights, from byte `skip` of its first group on, into zeroed words that lie `step` bytes apart:
 * first where its sums start, and then the limbs of each group. */
static void write_weights(const cp_taps *taps, int32_t output, size_t skip, uint8_t flip, uint8_t *words, size_t step) {
    const int32_t scale = 1 << (CP_DOT_BITS - taps->bits);
    const size_t count = (size_t)taps->count[output];
    int32_t total = 0;
    for (size_t k = 0; k < count; k++) {
        const int32_t weight = cp_weight(taps, output, (int32_t)k) * scale;
        const uint32_t limbs = (uint32_t)(weight + LIMB_OFFSETS) ^ LIMB_OFFSETS;
        uint8_t *place = words + (1 + (skip + k) / CP_DOT_TAPS * CP_DOT_LIMBS) * step + (skip + k) % CP_DOT_TAPS;
        for (size_t limb = 0; limb < CP_DOT_LIMBS; limb++) place[limb * step] = (uint8_t)(limbs >> 8 * limb);
        total += weight;
    }
    const int32_t start = (1 << CP_DOT_BITS) / 2 + flip * (total - (1 << CP_DOT_BITS));
    memcpy(words, &start, sizeof start);
}

/* Returns whether the pixels of each vector of outputs fit its window. */
static int plan_across(job *j) {
    const cp_taps *across = j->across;
    const int32_t lanes = j->dots->lanes;
    int32_t most_taps = 0, farthest = 0;
    for (int32_t x = 0; x < across->outputs; x++) most_taps = cp_max(most_taps, across->count[x]);
    j->taps.groups = groups_for(most_taps);

    const size_t vector = (size_t)lanes * sizeof(uint32_t), each = vector * (size_t)CP_DOT_WORDS(j->taps.groups);
    uint8_t *words = memset(j->taps.words, 0, each * (size_t)(j->taps.outputs / lanes));
    for (int32_t left = 0, *start = j->taps.starts; left < j->taps.outputs; left += lanes, words += each) {
        const int32_t first = across->first[cp_min(left, across->outputs - 1)];
        *start++ = first - across->start;
        for (int32_t x = left; x < cp_min(left + lanes, across->outputs); x++) {
            uint8_t *lane = words + (size_t)(x - left) * sizeof(uint32_t);
            const uint32_t places = (uint32_t)(across->first[x] - first) * 0x01010101u + 0x03020100u;
            memcpy(lane, &places, sizeof places);
            write_weights(across, x, 0, j->dots->flip, lane + vector, vector);
            farthest = cp_max(farthest, across->first[x] - first + CP_DOT_TAPS);
        }
    }
    j->taps.reach = farthest + (j->taps.groups - 1) * CP_DOT_TAPS;
    return farthest <= j->dots->window;
}

static uint32_t *entry_of(const job *j, int32_t row) { return j->ring + (size_t)(row % j->ring_rows) * j->entry_words; }

static void add_to_ring(const job *j, int32_t row, const uint32_t *previous) {
    const cp_source *source = j->source;
    const uint8_t *pixels = cp_read_row(source, row, j->across->start, j->across->end, j->buffer);
    source->loops->split(pixels, &source->pixel, (size_t)(j->across->end - j->across->start), j->dots->flip, j->planes,
                         j->pitch);
    j->dots->across(j->planes, j->pitch, source->pixel.channels, &j->taps, previous, entry_of(j, row));
}

static void sum_down(const job *j, int32_t y) {
    const int32_t count = j->down->count[y], groups = groups_for(count), last = j->down->first[y] + count - 1;
    const uint32_t *entries[MOST_GROUPS];
    uint32_t words[CP_DOT_WORDS(MOST_GROUPS)];
    memset(words, 0, (size_t)CP_DOT_WORDS(groups) * sizeof *words);
    write_weights(j->down, y, (size_t)(groups * CP_DOT_TAPS - count), j->dots->flip, (uint8_t *)words, sizeof *words);
    for (int32_t group = 0; group < groups; group++)
        entries[group] = entry_of(j, last - (groups - 1 - group) * CP_DOT_TAPS);
    j->dots->down(entries, groups, words, j->entry_words, j->result);
}

int cp_resize_by_dots(const cp_pass *pass, const cp_filter *filter, const cp_dot_loops *dots, const cp_source *source,
                      const cp_sink *sink, cp_arena *arena) {
    const cp_taps *down = &filter->down, *across = &filter->across;
    if (filter->arithmetic != CP_ROUND_EACH_PASS || filter->vertical_first) return 0;
    if (down->width > MOST_TAPS || across->width > MOST_TAPS) return 0;

    job j = {.down = down, .across = across, .dots = dots, .source = source, .ring_rows = down->width};
    j.taps.outputs = cp_whole_blocks(pass->axis[1].kept);
    j.pitch = (size_t)cp_whole_blocks(pass->axis[1].source) + MOST_WINDOW + MOST_TAPS;
    const uint64_t word_row = (uint64_t)j.taps.outputs * sizeof(uint32_t);
    j.taps.starts = cp_take(arena, word_row);
    j.taps.words = cp_take(arena, word_row * (uint64_t)CP_DOT_WORDS(groups_for(across->width)));
    j.buffer = cp_take(arena, (uint64_t)pass->axis[1].source * CP_CONVERTED_BYTES);
    j.planes = cp_take(arena, 3 * (uint64_t)j.pitch);
    j.ring = cp_take(arena, 3 * word_row * (uint64_t)j.ring_rows);
    j.result = cp_take(arena, 3 * (uint64_t)j.taps.outputs);
    if (!arena->memory || !fits_limbs(down) || !fits_limbs(across) || !plan_across(&j)) return 0;

    const cp_pixel planes = cp_planes(source->pixel.channels, j.taps.outputs);
    j.entry_words = (size_t)j.taps.outputs * (size_t)planes.channels;
    /* What lies beyond the taps is read too, under weights of zero. */
    memset(j.planes, 0, 3 * j.pitch);
    const uint32_t *previous = memset(j.ring, 0, j.entry_words * sizeof(uint32_t));
    for (int32_t y = 0, next = 0; y < down->outputs; y++) {
        for (next = cp_max(next, down->first[y]); next < down->first[y] + down->count[y]; next++) {
            add_to_ring(&j, next, previous);
            previous = entry_of(&j, next);
        }
        sum_down(&j, y);
        cp_write_row(sink, y, j.result, &planes);
    }
    return 1;
}
