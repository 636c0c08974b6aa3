/* The loops of dots.c, for each instruction set that has byte dot products. The file that includes this one defines
 * LOOP, INLINE, LANES and WINDOW, and `vector`, with load, store, splat, add, dot, carry, neighbours, push and
 * store_levels.
 */

typedef struct {
    vector limb[CP_DOT_LIMBS];
} sums;

INLINE sums start_sums(vector start) { return (sums){{start, splat(0), splat(0)}}; }

/* 64 times the level, and its fraction. */
INLINE vector total_of(const sums *s) { return carry(carry(s->limb[0], s->limb[1]), s->limb[2]); }

/* Where the groups of a vector find their pixels. Those that share a window load it once. */
typedef enum { HALF_A_WINDOW, ONE_WINDOW, A_WINDOW_EACH } extent;

/* With the first three as constants, the loops are unrolled, and each weight is loaded once for all channels. */
INLINE void across_with(int32_t channels, int32_t groups, extent taken_from, const uint8_t *planes, size_t pitch,
                        const cp_dot_taps *taps, const uint32_t *previous, uint32_t *entry) {
    const size_t outputs = (size_t)taps->outputs;
    const int32_t *start = taps->starts;
    const uint32_t *words = (const void *)taps->words;
    for (size_t x = 0; x < outputs; x += LANES, words += LANES * CP_DOT_WORDS(groups)) {
        const uint8_t *window = planes + *start++;
        const vector places = load(words);
        sums s[3];
        for (int32_t c = 0; c < channels; c++) s[c] = start_sums(load(words + LANES));
        for (int32_t group = 0; group < groups; group++) {
            const uint32_t *weights = words + LANES * CP_DOT_WORDS(group);
            const uint32_t further = (uint32_t)group * CP_DOT_TAPS, skip = taken_from == A_WINDOW_EACH ? further : 0;
            const vector own_places = add(places, splat((further - skip) * 0x01010101u));
            for (int32_t c = 0; c < channels; c++) {
                const vector pixels =
                    neighbours(window + (size_t)c * pitch + skip, own_places, taken_from == HALF_A_WINDOW);
                for (int limb = 0; limb < CP_DOT_LIMBS; limb++)
                    s[c].limb[limb] = dot(s[c].limb[limb], pixels, load(weights + LANES * limb));
            }
        }
        vector older[3];
        for (int32_t c = 0; c < channels; c++) older[c] = load(previous + (size_t)c * outputs + x);
        for (int32_t c = 0; c < channels; c++) store(entry + (size_t)c * outputs + x, push(total_of(&s[c]), older[c]));
    }
}

LOOP void across(const uint8_t *planes, size_t pitch, int32_t channels, const cp_dot_taps *taps,
                 const uint32_t *previous, uint32_t *entry) {
    if (channels == 1)
        across_with(1, taps->groups, A_WINDOW_EACH, planes, pitch, taps, previous, entry);
    else if (taps->groups == 1 && taps->reach <= WINDOW / 2)
        across_with(3, 1, HALF_A_WINDOW, planes, pitch, taps, previous, entry);
    else if (taps->groups == 2 && taps->reach <= WINDOW)
        across_with(3, 2, ONE_WINDOW, planes, pitch, taps, previous, entry);
    else if (taps->groups == 3 && taps->reach <= WINDOW)
        across_with(3, 3, ONE_WINDOW, planes, pitch, taps, previous, entry);
    else
        across_with(3, taps->groups, A_WINDOW_EACH, planes, pitch, taps, previous, entry);
}

INLINE void down_with(int32_t groups, const uint32_t *const *restrict entries, const uint32_t *restrict words,
                      size_t count, uint8_t *restrict out) {
    for (size_t i = 0; i < count; i += CP_BLOCK) {
        sums s[CP_BLOCK / LANES];
        vector totals[CP_BLOCK / LANES];
        for (size_t k = 0; k < CP_BLOCK / LANES; k++) s[k] = start_sums(splat(words[0]));
        for (int32_t group = 0; group < groups; group++)
            for (size_t k = 0; k < CP_BLOCK / LANES; k++)
                for (int limb = 0; limb < CP_DOT_LIMBS; limb++)
                    s[k].limb[limb] = dot(s[k].limb[limb], load(entries[group] + i + k * LANES),
                                          splat(words[1 + CP_DOT_LIMBS * group + limb]));
        for (size_t k = 0; k < CP_BLOCK / LANES; k++) totals[k] = total_of(&s[k]);
        store_levels(out + i, totals);
    }
}

LOOP void down(const uint32_t *const *entries, int32_t groups, const uint32_t *words, size_t count, uint8_t *out) {
    switch (groups) {
    case 1: down_with(1, entries, words, count, out); break;
    case 2: down_with(2, entries, words, count, out); break;
    case 3: down_with(3, entries, words, count, out); break;
    default: down_with(groups, entries, words, count, out);
    }
}
