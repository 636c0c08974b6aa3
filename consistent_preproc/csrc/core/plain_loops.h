/* Loops that the compiler vectorises by itself, for each instruction set. The file that includes this one defines
 * LOOP, and has included float_loops.h.
 */

LOOP void unzip(const uint8_t *restrict pairs, size_t count, uint8_t *restrict even, uint8_t *restrict odd) {
    for (size_t i = 0; i < count; i++) even[i] = pairs[2 * i], odd[i] = pairs[2 * i + 1];
}

/* Unsigned, since the sum wraps as OpenCV's does. */
LOOP void add_row(const uint32_t *restrict row, int32_t weight, size_t count, uint32_t *restrict totals) {
    for (size_t i = 0; i < count; i++) totals[i] += row[i] * (uint32_t)weight;
}

LOOP void add_real_row(const float *restrict row, float weight, size_t count, float *restrict totals) {
    for (size_t i = 0; i < count; i++) totals[i] += row[i] * weight;
}

LOOP void round_row(const uint32_t *restrict totals, int bits, size_t count, uint8_t *restrict out) {
    for (size_t i = 0; i < count; i++) out[i] = cp_to_byte((int32_t)(totals[i] + (1u << bits) / 2), bits);
}

/* Adding this leaves no bits for a fraction, so it rounds half to even, with no call of the library. */
#define NO_FRACTION 0x1.8p23f

LOOP void round_real_row(const float *restrict totals, size_t count, uint8_t *restrict out) {
    for (size_t i = 0; i < count; i++) out[i] = cp_to_byte((int32_t)((totals[i] + NO_FRACTION) - NO_FRACTION), 0);
}

/* The entries of cp_loops that every instruction set has, under the same names. */
#define EVERY_LOOP                                                                                                  \
    .unzip = unzip, .yuv_to_rgbx = yuv_to_rgbx, .bayer_to_rgbx = bayer_to_rgbx, .shuffle = shuffle, .halve = halve, \
    .linear_across = linear_across, .linear_down = linear_down, .sum_across = sum_integers_across,                  \
    .sum_reals_across = sum_reals_across, .add_row = add_row, .add_real_row = add_real_row, .round_row = round_row, \
    .round_real_row = round_real_row, .to_columns = to_columns, .to_rows = to_rows, .sum_columns = sum_columns,     \
    .sum_rows = sum_rows, .split = split, .pack = pack, .floats = &float_loops
