/* The inner loops in AVX2. Each function names its target, so one build runs on every x86-64 CPU. */
#include "cp_internal.h"

#ifdef CP_HAS_AVX2
#include <immintrin.h>
#include <string.h>

#define LOOP __attribute__((target("avx2,fma,f16c"))) static
#define INLINE __attribute__((target("avx2,fma,f16c"), always_inline)) static inline

INLINE __m256i load(const void *from) { return _mm256_loadu_si256(from); }
INLINE void store(void *to, __m256i value) { _mm256_storeu_si256(to, value); }

INLINE __m128i load_half(const void *from) { return _mm_loadu_si128(from); }
INLINE __m128i load_quarter(const void *from) { return _mm_loadl_epi64(from); }
INLINE __m256i twice(__m128i half) { return _mm256_broadcastsi128_si256(half); }

INLINE void store_halves(void *low, void *high, __m256i value) {
    _mm_storeu_si128(low, _mm256_castsi256_si128(value));
    _mm_storeu_si128(high, _mm256_extracti128_si256(value, 1));
}

INLINE __m256i join(__m128i low, __m128i high) { return _mm256_inserti128_si256(_mm256_castsi128_si256(low), high, 1); }

INLINE __m256i load_halves(const void *low, const void *high) { return join(load_half(low), load_half(high)); }

/* Pillow's and torch's filters */

/* Transposes a 16 x 16 block in each half of the vectors: four perfect shuffles. */
INLINE void transpose(__m256i v[16]) {
    for (int round = 0; round < 4; round++) {
        __m256i shuffled[16];
        for (int i = 0; i < 8; i++) {
            shuffled[2 * i] = _mm256_unpacklo_epi8(v[i], v[i + 8]);
            shuffled[2 * i + 1] = _mm256_unpackhi_epi8(v[i], v[i + 8]);
        }
        for (int i = 0; i < 16; i++) v[i] = shuffled[i];
    }
}

/* About one chunk of two_pass.c ahead, so that the next arrives while this one is summed. */
enum { PREFETCH_BYTES = 896, TO_SECOND_LEVEL = 2 };

LOOP void to_columns(const uint8_t *const *rows, size_t skip, size_t bytes, uint8_t *columns) {
    if (bytes < 16) {
        cp_scalar_loops.to_columns(rows, skip, bytes, columns);
        return;
    }
    for (size_t next = 0; next < bytes; next += 16) {
        const size_t b = cp_block_start(next, 16, bytes);
        __m256i v[16];
        /* 32 rows are more streams than the CPU follows by itself. Four blocks share the work for one cache line. */
        for (size_t r = next / 2 % 32; r < next / 2 % 32 + 8; r++)
            __builtin_prefetch((const void *)((uintptr_t)rows[r] + skip + b + PREFETCH_BYTES), 0, TO_SECOND_LEVEL);
        for (int r = 0; r < 16; r++) v[r] = load_halves(rows[r] + skip + b, rows[r + 16] + skip + b);
        transpose(v);
        for (size_t i = 0; i < 16; i++) store(columns + (b + i) * CP_STRIP, v[i]);
    }
}

LOOP void to_rows(const uint8_t *columns, size_t bytes, uint8_t *rows, size_t stride) {
    if (bytes < 16) {
        cp_scalar_loops.to_rows(columns, bytes, rows, stride);
        return;
    }
    for (size_t next = 0; next < bytes; next += 16) {
        const size_t b = cp_block_start(next, 16, bytes);
        __m256i v[16];
        for (size_t i = 0; i < 16; i++) v[i] = load(columns + (b + i) * CP_STRIP);
        transpose(v);
        for (size_t r = 0; r < 16; r++) store_halves(rows + r * stride + b, rows + (r + 16) * stride + b, v[r]);
    }
}

/* 32 sums, one set for each limb of the weights. */
typedef struct {
    __m256i low[4], high[4];
} sums;

INLINE sums start_sums(int bits) {
    const __m256i half = _mm256_set1_epi32((1 << bits) / 2), zero = _mm256_setzero_si256();
    return (sums){{half, half, half, half}, {zero, zero, zero, zero}};
}

INLINE __m256i weight_pair(const int16_t *weights) {
    int32_t pair;
    memcpy(&pair, weights, sizeof pair);
    return _mm256_set1_epi32(pair);
}

/* Adds taps `at` and `at + 1`. An odd last tap is paired with itself, under a zero weight. */
INLINE void add_taps(sums *s, const uint8_t *a, const uint8_t *b, const cp_taps *taps, size_t at, int has_high) {
    const __m256i zero = _mm256_setzero_si256(), first = load(a), second = load(b);
    const __m256i front = _mm256_unpacklo_epi8(first, second), back = _mm256_unpackhi_epi8(first, second);
    const __m256i pairs[4] = {_mm256_unpacklo_epi8(front, zero), _mm256_unpackhi_epi8(front, zero),
                              _mm256_unpacklo_epi8(back, zero), _mm256_unpackhi_epi8(back, zero)};
    for (int i = 0; i < 4; i++) {
        s->low[i] = _mm256_add_epi32(s->low[i], _mm256_madd_epi16(pairs[i], weight_pair(taps->low + at)));
        if (has_high)
            s->high[i] = _mm256_add_epi32(s->high[i], _mm256_madd_epi16(pairs[i], weight_pair(taps->high + at)));
    }
}

INLINE __m256i to_bytes(const sums *s, int bits) {
    __m256i t[4];
    for (int i = 0; i < 4; i++)
        t[i] = _mm256_srav_epi32(_mm256_add_epi32(s->low[i], _mm256_slli_epi32(s->high[i], CP_LIMB_BITS)),
                                 _mm256_set1_epi32(bits));
    return _mm256_packus_epi16(_mm256_packs_epi32(t[0], t[1]), _mm256_packs_epi32(t[2], t[3]));
}

/* Enlarging and mild shrinking take one or two. As a constant that unrolls the loop, and the sums stay in registers. */
static inline size_t pairs_of(const cp_taps *taps, int32_t output) { return (size_t)(taps->count[output] + 1) / 2; }

/* One output in every channel. */
INLINE void sum_column(int has_high, size_t pairs, const uint8_t *first, const cp_pixel *pixel, const cp_taps *taps,
                       int32_t x, uint8_t *planes) {
    const size_t step = (size_t)pixel->bytes * CP_STRIP;
    const size_t at = (size_t)x * (size_t)taps->width, count = (size_t)taps->count[x];
    for (int32_t c = 0; c < pixel->channels; c++) {
        const uint8_t *column = first + pixel->offset[c] * CP_STRIP;
        sums s = start_sums(taps->bits);
        for (size_t k = 0; k < 2 * pairs; k += 2, column += 2 * step)
            add_taps(&s, column, k + 1 < count ? column + step : column, taps, at + k, has_high);
        store(planes + (size_t)(c * taps->outputs + x) * CP_STRIP, to_bytes(&s, taps->bits));
    }
}

INLINE void sum_columns_with(int has_high, const uint8_t *columns, cp_pixel pixel, cp_taps taps, int32_t from,
                             int32_t to, uint8_t *planes) {
    for (int32_t x = from; x < to; x++) {
        const uint8_t *first = columns + (size_t)(taps.first[x] - taps.first[from]) * (size_t)pixel.bytes * CP_STRIP;
        switch (pairs_of(&taps, x)) {
        case 1: sum_column(has_high, 1, first, &pixel, &taps, x, planes); break;
        case 2: sum_column(has_high, 2, first, &pixel, &taps, x, planes); break;
        default: sum_column(has_high, pairs_of(&taps, x), first, &pixel, &taps, x, planes);
        }
    }
}

LOOP void sum_columns(const uint8_t *columns, const cp_pixel *pixel, const cp_taps *taps, int32_t from, int32_t to,
                      uint8_t *planes) {
    if (taps->high)
        sum_columns_with(1, columns, *pixel, *taps, from, to, planes);
    else
        sum_columns_with(0, columns, *pixel, *taps, from, to, planes);
}

INLINE void sum_row(int has_high, size_t pairs, const uint8_t *const *rows, size_t bytes, cp_taps taps, int32_t y,
                    uint8_t *out) {
    const size_t at = (size_t)y * (size_t)taps.width, count = (size_t)taps.count[y];
    for (size_t next = 0; next < bytes; next += 32) {
        const size_t b = cp_block_start(next, 32, bytes);
        sums s = start_sums(taps.bits);
        for (size_t k = 0; k < 2 * pairs; k += 2)
            add_taps(&s, rows[k] + b, rows[k + (k + 1 < count)] + b, &taps, at + k, has_high);
        store(out + b, to_bytes(&s, taps.bits));
    }
}

INLINE void sum_rows_with(int has_high, const uint8_t *const *rows, size_t bytes, cp_taps taps, int32_t y,
                          uint8_t *out) {
    switch (pairs_of(&taps, y)) {
    case 1: sum_row(has_high, 1, rows, bytes, taps, y, out); break;
    case 2: sum_row(has_high, 2, rows, bytes, taps, y, out); break;
    default: sum_row(has_high, pairs_of(&taps, y), rows, bytes, taps, y, out);
    }
}

LOOP void sum_rows(const uint8_t *const *rows, size_t bytes, const cp_taps *taps, int32_t y, uint8_t *out) {
    if (bytes < 32)
        cp_scalar_loops.sum_rows(rows, bytes, taps, y, out);
    else if (taps->high)
        sum_rows_with(1, rows, bytes, *taps, y, out);
    else
        sum_rows_with(0, rows, bytes, *taps, y, out);
}

/* OpenCV's kernels */

/* Eight bytes from each of two places: both neighbours of two outputs. */
INLINE __m128i neighbours(const uint8_t *row, const int32_t *offsets) {
    return _mm_unpacklo_epi64(load_quarter(row + offsets[0]), load_quarter(row + offsets[1]));
}

LOOP void linear_across(const uint8_t *row, const cp_across *across, int16_t *planes) {
    const size_t from = (size_t)across->from, to = (size_t)across->to, outputs = (size_t)across->taps->outputs;
    if (to - from < 8) {
        cp_scalar_loops.linear_across(row, across, planes);
        return;
    }
    const cp_pixel pixel = across->pixel;
    const int32_t *offsets = across->offsets;
    const int16_t *weights = across->taps->low;
    __m256i to_front[3], to_back[3]; /* a channel's neighbours as 16-bit pairs, in either half of each lane */
    for (int c = 0; c < 3; c++) {
        const short left = (short)(pixel.offset[c] - 256), right = (short)(left + pixel.bytes);
        to_front[c] = twice(_mm_setr_epi16(left, right, (short)(left + 8), (short)(right + 8), -1, -1, -1, -1));
        to_back[c] = _mm256_shuffle_epi32(to_front[c], _MM_SHUFFLE(1, 0, 3, 2));
    }
    for (size_t next = from; next < to; next += 8) {
        const size_t x = cp_block_start(next, 8, to);
        const __m256i front = join(neighbours(row, offsets + x), neighbours(row, offsets + x + 4));
        const __m256i back = join(neighbours(row, offsets + x + 2), neighbours(row, offsets + x + 6));
        const __m256i weight_pairs = load(weights + 2 * x);
        for (size_t c = 0; c < 3 && c < (size_t)pixel.channels; c++) {
            const __m256i pairs =
                _mm256_or_si256(_mm256_shuffle_epi8(front, to_front[c]), _mm256_shuffle_epi8(back, to_back[c]));
            const __m256i total = _mm256_srai_epi32(_mm256_madd_epi16(pairs, weight_pairs), CP_ROW_BITS);
            _mm_storeu_si128((void *)(planes + c * outputs + x),
                             _mm_packs_epi32(_mm256_castsi256_si128(total), _mm256_extracti128_si256(total, 1)));
        }
    }
}

LOOP void linear_down(const int16_t *upper, const int16_t *lower, const int16_t *weights, size_t count, uint8_t *out) {
    const __m256i above = _mm256_set1_epi16(weights[0]), below = _mm256_set1_epi16(weights[1]);
    size_t i = 0;
    for (; i + 16 <= count; i += 16) {
        const __m256i total =
            _mm256_add_epi16(_mm256_mulhi_epi16(load(upper + i), above), _mm256_mulhi_epi16(load(lower + i), below));
        const __m256i levels =
            _mm256_srai_epi16(_mm256_add_epi16(total, _mm256_set1_epi16((1 << CP_FINAL_BITS) / 2)), CP_FINAL_BITS);
        _mm_storeu_si128((void *)(out + i),
                         _mm_packus_epi16(_mm256_castsi256_si128(levels), _mm256_extracti128_si256(levels, 1)));
    }
    cp_scalar_loops.linear_down(upper + i, lower + i, weights, count - i, out + i);
}

/* Two taps at a time, with a lane for each byte of a pixel. An odd last tap is paired with a weight of zero. */
INLINE void sum_pairs_across(size_t width, const uint8_t *row, const cp_across *given, uint32_t *out) {
    const cp_across across = *given;
    const size_t bytes = (size_t)across.pixel.bytes;
    const int16_t *weights = across.taps->low + (size_t)across.from * width;
    const __m128i to_pairs = _mm_add_epi32(_mm_setr_epi8(0, -1, 0, -1, 1, -1, 1, -1, 2, -1, 2, -1, 3, -1, 3, -1),
                                           _mm_set1_epi32((int)bytes << 16));
    for (int32_t x = across.from; x < across.to; x++, weights += width) {
        const uint8_t *first = row + across.offsets[x];
        __m128i total = _mm_setzero_si128();
        for (size_t k = 0; k < width; k += 2) {
            const __m128i pair =
                k + 1 < width ? _mm256_castsi256_si128(weight_pair(weights + k)) : _mm_set1_epi32((uint16_t)weights[k]);
            total =
                _mm_add_epi32(total, _mm_madd_epi16(_mm_shuffle_epi8(load_quarter(first + k * bytes), to_pairs), pair));
        }
        _mm_storeu_si128((void *)(out + 4 * x), total);
    }
}

LOOP void sum_integers_across(const uint8_t *row, const cp_across *across, uint32_t *out) {
    switch (across->taps->width) {
    case 2: sum_pairs_across(2, row, across, out); break;
    case 3: sum_pairs_across(3, row, across, out); break;
    case 4: sum_pairs_across(4, row, across, out); break;
    default: sum_pairs_across((size_t)across->taps->width, row, across, out);
    }
}

LOOP void sum_reals_across(const uint8_t *row, const cp_across *given, float *out) {
    const cp_across across = *given;
    const cp_taps taps = *across.taps;
    for (int32_t x = across.from; x < across.to; x++) {
        const float *weights = taps.real + (size_t)x * (size_t)taps.width;
        const uint8_t *pixel = row + across.offsets[x];
        __m128 total = _mm_setzero_ps();
        for (int32_t k = 0; k < taps.count[x]; k++, pixel += across.pixel.bytes) {
            const __m128 levels = _mm_cvtepi32_ps(_mm_cvtepu8_epi32(load_quarter(pixel)));
            total = _mm_add_ps(total, _mm_mul_ps(levels, _mm_set1_ps(weights[k])));
        }
        _mm_storeu_ps(out + 4 * x, total);
    }
}

/* Whole ratios */

LOOP void shuffle(const uint8_t *row, const uint8_t *next, const cp_shuffle *given, uint8_t *out) {
    const cp_shuffle s = *given;
    for (int32_t block = 0; block < s.blocks; block++) {
        const uint8_t *window = row + s.starts[block];
        CP_PREFETCH(next, s.starts[block]);
        __m128i places = load_half(s.places + block * CP_BLOCK), picked = _mm_setzero_si128();
        for (int32_t w = 0; w < s.windows; w++) {
            for (int k = 0; k < CP_WINDOW / 16; k++, window += 16) {
                /* Adding 0x70 sets the top bit of a place beyond these 16 bytes, and such a place picks zero. */
                const __m128i here = _mm_adds_epu8(places, _mm_set1_epi8(0x70));
                picked = _mm_or_si128(picked, _mm_shuffle_epi8(load_half(window), here));
                places = _mm_sub_epi8(places, _mm_set1_epi8(16));
            }
        }
        _mm_storeu_si128((void *)(out + block * CP_BLOCK), picked);
    }
}

/* Each half of a vector takes `used` samples from twice as many bytes of each row. */
INLINE __m256i means(const uint8_t *upper, const uint8_t *lower, size_t used, __m256i to_pairs) {
    const __m256i ones = _mm256_set1_epi8(1);
    const __m256i above =
        _mm256_maddubs_epi16(_mm256_shuffle_epi8(load_halves(upper, upper + 4 * used), to_pairs), ones);
    const __m256i below =
        _mm256_maddubs_epi16(_mm256_shuffle_epi8(load_halves(lower, lower + 4 * used), to_pairs), ones);
    return _mm256_srli_epi16(_mm256_add_epi16(_mm256_add_epi16(above, below), _mm256_set1_epi16(2)), 2);
}

/* Pixels of three bytes fill six of eight samples. The gap is closed, and the next store covers what is left over. */
INLINE void halve_with(size_t bytes, const uint8_t *upper, const uint8_t *lower, size_t count, uint8_t *out) {
    const size_t used = 8 / bytes * bytes, samples = count * bytes;
    const __m256i to_pairs = twice(bytes == 1   ? _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
                                   : bytes == 3 ? _mm_setr_epi8(0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11, -1, -1, -1, -1)
                                                : _mm_setr_epi8(0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15));
    const __m256i closing = twice(_mm_setr_epi8(0, 1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 13, -1, -1, -1, -1));
    size_t i = 0;
    for (; i + 2 * used + 16 <= samples; i += 4 * used) {
        CP_PREFETCH(upper, 2 * i + CP_AHEAD), CP_PREFETCH(lower, 2 * i + CP_AHEAD);
        const __m256i packed =
            _mm256_packus_epi16(means(upper + 2 * i, lower + 2 * i, used, to_pairs),
                                means(upper + 2 * (i + used), lower + 2 * (i + used), used, to_pairs));
        store_halves(out + i, out + i + 2 * used, bytes == 3 ? _mm256_shuffle_epi8(packed, closing) : packed);
    }
    cp_scalar_loops.halve(upper + 2 * i, lower + 2 * i, bytes, count - i / bytes, out + i);
}

LOOP void halve(const uint8_t *upper, const uint8_t *lower, size_t bytes, size_t count, uint8_t *out) {
    switch (bytes) {
    case 1: halve_with(1, upper, lower, count, out); break;
    case 3: halve_with(3, upper, lower, count, out); break;
    default: halve_with(4, upper, lower, count, out);
    }
}

/* From a camera's samples */

/* 16 numbers of 32 bits, as their two halves. Multiplies of 16 bits are several times as fast as those of 32. */
typedef struct {
    __m256i high, low;
} halves;

INLINE halves times(__m256i values, int32_t factor) {
    const int16_t low = (int16_t)factor, high = (int16_t)((factor - low) / 65536);
    const __m256i by_high = _mm256_mullo_epi16(values, _mm256_set1_epi16(high));
    return (halves){_mm256_add_epi16(by_high, _mm256_mulhi_epi16(values, _mm256_set1_epi16(low))),
                    _mm256_mullo_epi16(values, _mm256_set1_epi16(low))};
}

/* The low halves carry if a > 65535 - b. Flipping both top bits makes that a signed comparison, which gives -1. */
INLINE halves plus(halves a, halves b) {
    const __m256i carry = _mm256_cmpgt_epi16(_mm256_xor_si256(a.low, _mm256_set1_epi16(INT16_MIN)),
                                             _mm256_xor_si256(b.low, _mm256_set1_epi16(INT16_MAX)));
    return (halves){_mm256_sub_epi16(_mm256_add_epi16(a.high, b.high), carry), _mm256_add_epi16(a.low, b.low)};
}

/* What U and V add to each channel of 16 pixels. */
INLINE void chroma_of(const uint8_t *u_bytes, const uint8_t *v_bytes, const cp_yuv_rule *rule, halves chroma[3]) {
    const __m256i u = _mm256_sub_epi16(_mm256_cvtepu8_epi16(load_half(u_bytes)), _mm256_set1_epi16(128));
    const __m256i v = _mm256_sub_epi16(_mm256_cvtepu8_epi16(load_half(v_bytes)), _mm256_set1_epi16(128));
    chroma[0] = times(v, rule->red_v);
    chroma[1] = plus(times(u, rule->green_u), times(v, rule->green_v));
    chroma[2] = times(u, rule->blue_u);
}

/* `lifted` is Y less black. The levels are not clamped yet. */
INLINE void to_levels(__m256i lifted, const halves chroma[3], const cp_yuv_rule *rule, __m256i levels[3]) {
    halves luma = times(lifted, rule->luma);
    luma.high = _mm256_add_epi16(luma.high, _mm256_set1_epi16(1 << (CP_YUV_BITS - 17)));
    for (int c = 0; c < 3; c++) levels[c] = _mm256_srai_epi16(plus(luma, chroma[c]).high, CP_YUV_BITS - 16);
}

/* 32 pixels of four bytes. */
INLINE void store_rgbx(uint8_t *out, __m256i red, __m256i green, __m256i blue) {
    const __m256i red_green[2] = {_mm256_unpacklo_epi8(red, green), _mm256_unpackhi_epi8(red, green)};
    const __m256i blues[2] = {_mm256_unpacklo_epi8(blue, blue), _mm256_unpackhi_epi8(blue, blue)};
    for (size_t half = 0; half < 2; half++, out += 32) {
        store_halves(out, out + 64, _mm256_unpacklo_epi16(red_green[half], blues[half]));
        store_halves(out + 16, out + 80, _mm256_unpackhi_epi16(red_green[half], blues[half]));
    }
}

/* The two sets of 16 pixels are the even and the odd ones if they are paired, and else the first and the last. */
INLINE void yuv_to_rgbx_with(int is_paired, const uint8_t *y, const uint8_t *u, const uint8_t *v, size_t count,
                             cp_yuv_rule rule, uint8_t *out) {
    const __m256i in_turns = twice(_mm_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15));
    for (size_t next = 0; next < count; next += 32) {
        const size_t x = cp_block_start(next, 32, count);
        const __m256i lifted = _mm256_subs_epu8(load(y + x), _mm256_set1_epi8((char)rule.black));
        halves chroma[3];
        __m256i first[3], second[3], bytes[3];
        if (is_paired) {
            chroma_of(u + x / 2, v + x / 2, &rule, chroma);
            to_levels(_mm256_and_si256(lifted, _mm256_set1_epi16(255)), chroma, &rule, first);
            to_levels(_mm256_srli_epi16(lifted, 8), chroma, &rule, second);
        } else {
            chroma_of(u + x, v + x, &rule, chroma);
            to_levels(_mm256_cvtepu8_epi16(_mm256_castsi256_si128(lifted)), chroma, &rule, first);
            chroma_of(u + x + 16, v + x + 16, &rule, chroma);
            to_levels(_mm256_cvtepu8_epi16(_mm256_extracti128_si256(lifted, 1)), chroma, &rule, second);
        }
        for (int c = 0; c < 3; c++) {
            const __m256i packed = _mm256_packus_epi16(first[c], second[c]);
            bytes[c] = is_paired ? _mm256_shuffle_epi8(packed, in_turns)
                                 : _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0));
        }
        store_rgbx(out + 4 * x, bytes[0], bytes[1], bytes[2]);
    }
}

LOOP void yuv_to_rgbx(const uint8_t *y, const uint8_t *u, const uint8_t *v, size_t count, int is_paired,
                      const cp_yuv_rule *rule, uint8_t *out) {
    if (count < 32)
        cp_scalar_loops.yuv_to_rgbx(y, u, v, count, is_paired, rule, out);
    else if (is_paired)
        yuv_to_rgbx_with(1, y, u, v, count, *rule, out);
    else
        yuv_to_rgbx_with(0, y, u, v, count, *rule, out);
}

/* (a + b + c + d + 2) / 4 in bytes. The mean of the two means is one too high if it and either of them rounded up. */
INLINE __m256i mean_of_four(__m256i a, __m256i b, __m256i c, __m256i d) {
    const __m256i front = _mm256_avg_epu8(a, b), back = _mm256_avg_epu8(c, d);
    const __m256i either = _mm256_or_si256(_mm256_xor_si256(a, b), _mm256_xor_si256(c, d));
    const __m256i excess =
        _mm256_and_si256(_mm256_and_si256(either, _mm256_xor_si256(front, back)), _mm256_set1_epi8(1));
    return _mm256_sub_epi8(_mm256_avg_epu8(front, back), excess);
}

LOOP void bayer_to_rgbx(const uint8_t *const *rows, size_t count, size_t phase, int own, uint8_t *out) {
    if (count < 32) {
        cp_scalar_loops.bayer_to_rgbx(rows, count, phase, own, out);
        return;
    }
    for (size_t next = 0; next < count; next += 32) {
        const size_t x = cp_block_start(next, 32, count);
        const uint8_t *above = rows[0] + x, *row = rows[1] + x, *below = rows[2] + x;
        const __m256i is_own = _mm256_set1_epi16(x % 2 == phase ? 0x00FF : -0x0100);
        const __m256i left = load(row - 1), middle = load(row), right = load(row + 1), up = load(above),
                      down = load(below);
        const __m256i corners = mean_of_four(load(above - 1), load(above + 1), load(below - 1), load(below + 1));
        const __m256i first = _mm256_blendv_epi8(_mm256_avg_epu8(left, right), middle, is_own);
        const __m256i green = _mm256_blendv_epi8(middle, mean_of_four(left, right, up, down), is_own);
        const __m256i third = _mm256_blendv_epi8(_mm256_avg_epu8(up, down), corners, is_own);
        store_rgbx(out + 4 * x, own ? third : first, green, own ? first : third);
    }
}

/* Into the tensor */

/* Each four pixels are sorted by channel, and four such groups are then transposed. */
LOOP void split(const uint8_t *row, const cp_pixel *given, size_t count, uint8_t flip, uint8_t *planes, size_t pitch) {
    const cp_pixel pixel = *given;
    const size_t bytes = (size_t)pixel.bytes;
    if (count < 32 || bytes == 1) {
        cp_scalar_loops.split(row, given, count, flip, planes, pitch);
        return;
    }
    uint8_t order[16] = {0};
    for (int i = 0; i < 12; i++) order[i] = (uint8_t)(i % 4 * pixel.bytes + pixel.offset[i / 4]);
    const size_t early = 16 - 4 * bytes; /* the last group is read that much earlier, so that it ends with its pixels */
    const __m256i sorting = twice(load_half(order)),
                  sorting_last = _mm256_add_epi8(sorting, _mm256_set1_epi8((char)early));
    const __m256i flips = _mm256_set1_epi8((char)flip);
    for (size_t next = 0; next < count; next += 32) {
        const size_t x = cp_block_start(next, 32, count);
        __m256i groups[4];
        for (size_t k = 0; k < 4; k++) {
            const uint8_t *from = row + (x + 4 * k) * bytes - (k == 3 ? early : 0);
            groups[k] = _mm256_shuffle_epi8(load_halves(from, from + 16 * bytes), k == 3 ? sorting_last : sorting);
        }
        const __m256i front = _mm256_unpacklo_epi32(groups[0], groups[1]),
                      back = _mm256_unpacklo_epi32(groups[2], groups[3]);
        const __m256i third = _mm256_unpacklo_epi64(_mm256_unpackhi_epi32(groups[0], groups[1]),
                                                    _mm256_unpackhi_epi32(groups[2], groups[3]));
        store(planes + x, _mm256_xor_si256(_mm256_unpacklo_epi64(front, back), flips));
        if (pixel.channels == 1) continue;
        store(planes + pitch + x, _mm256_xor_si256(_mm256_unpackhi_epi64(front, back), flips));
        store(planes + 2 * pitch + x, _mm256_xor_si256(third, flips));
    }
}

INLINE void pack_planes(const uint8_t *row, const cp_pixel *pixel, size_t count, __m256i flips, uint8_t *out) {
    /* From 2 - c on, these shuffles spread channel c of 16 pixels over 48 bytes. */
    static const int8_t SPREADING[] = {-1, -1, 0,  -1, -1, 1,  -1, -1, 2,  -1, -1, 3,  -1, -1, 4,  -1, -1,
                                       5,  -1, -1, 6,  -1, -1, 7,  -1, -1, 8,  -1, -1, 9,  -1, -1, 10, -1,
                                       -1, 11, -1, -1, 12, -1, -1, 13, -1, -1, 14, -1, -1, 15, -1, -1};
    for (size_t next = 0; next < count; next += 32) {
        const size_t x = cp_block_start(next, 32, count);
        __m256i channels[3];
        for (size_t c = 0; c < 3; c++) channels[c] = load(row + pixel->offset[c] + x);
        for (size_t k = 0; k < 48; k += 16) {
            __m256i bytes = flips;
            for (size_t c = 0; c < 3; c++)
                bytes =
                    _mm256_xor_si256(bytes, _mm256_shuffle_epi8(channels[c], twice(load_half(SPREADING + 2 - c + k))));
            store_halves(out + 3 * x + k, out + 3 * x + k + 48, bytes);
        }
    }
}

LOOP void pack(const uint8_t *row, const cp_pixel *given, size_t count, uint8_t flip, uint8_t *out) {
    const cp_pixel pixel = *given;
    const size_t bytes = (size_t)pixel.bytes;
    const __m256i flips = _mm256_set1_epi8((char)flip);
    if (bytes == 1 && count >= 32) {
        pack_planes(row, &pixel, count, flips, out);
        return;
    }
    uint8_t order[16] = {0};
    for (int i = 0; i < 12; i++) order[i] = (uint8_t)(i / 3 * pixel.bytes + pixel.offset[i % 3]);
    const __m256i ordering = twice(load_half(order));
    size_t x = 0;
    for (; bytes > 1 && x + 10 <= count; x += 8) { /* four pixels in each half, and four bytes that the next cover */
        const __m256i pixels = load_halves(row + x * bytes, row + (x + 4) * bytes);
        store_halves(out + 3 * x, out + 3 * x + 12, _mm256_xor_si256(_mm256_shuffle_epi8(pixels, ordering), flips));
    }
    cp_scalar_loops.pack(row + x * bytes, given, count - x, flip, out + 3 * x);
}

INLINE __m256 times_factor(__m256 values, const cp_factor *factor, size_t phase) {
    const __m256 low = _mm256_mul_ps(values, _mm256_loadu_ps(factor->low + phase));
    return _mm256_fmadd_ps(values, _mm256_loadu_ps(factor->high + phase), low);
}

/* Three vectors at a time, after which the channels are where they were. */
INLINE void scale_block(size_t size, int has_second, const uint8_t *levels, const cp_scaling *s, uint8_t *out) {
    __m256i whole[3];
    for (size_t line = 0; size == 4 && line < 2; line++) CP_PREFETCH(out, CP_AHEAD + 48 * line);
    for (size_t k = 0; k < 3; k++) {
        const size_t phase = 8 * k % 3;
        const __m256 level = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(load_quarter(levels + 8 * k))),
                     mean = _mm256_loadu_ps(s->mean + phase);
        __m256 value = times_factor(level, &s->first, phase);
        if (has_second) value = times_factor(_mm256_sub_ps(value, mean), &s->second, phase);
        if (size == 4) store(out + 32 * k, _mm256_castps_si256(value));
        if (size == 2) _mm_storeu_si128((void *)(out + 16 * k), _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
        whole[k] = _mm256_cvtps_epi32(_mm256_fmsub_ps(level, _mm256_loadu_ps(s->first.high + phase), mean));
    }
    if (size != 1) return;
    const __m256i packed =
        _mm256_packus_epi16(_mm256_packs_epi32(whole[0], whole[1]), _mm256_packs_epi32(whole[2], whole[2]));
    const __m256i bytes =
        _mm256_xor_si256(_mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)),
                         _mm256_set1_epi8((char)s->flip));
    _mm_storeu_si128((void *)out, _mm256_castsi256_si128(bytes));
    _mm_storel_epi64((void *)(out + 16), _mm256_extracti128_si256(bytes, 1));
}

INLINE void scale_with(size_t size, int has_second, const uint8_t *restrict levels, size_t count,
                       const cp_scaling *restrict s, uint8_t *restrict out) {
    /* After the first block, go on from a pixel at which no store of floats crosses a cache line. */
    size_t i = size == 4 ? (0 - (uintptr_t)out) % 32 / 4 * 9 % 24 : 0;
    if (i) scale_block(size, has_second, levels, s, out);
    for (; i + 24 < count; i += 24) scale_block(size, has_second, levels + i, s, out + i * size);
    scale_block(size, has_second, levels + count - 24, s, out + (count - 24) * size);
}

LOOP void scale(const uint8_t *levels, size_t count, const cp_scaling *s, uint8_t *out) {
    if (s->element_bytes == 1)
        scale_with(1, 0, levels, count, s, out);
    else if (s->element_bytes == 2)
        s->has_second ? scale_with(2, 1, levels, count, s, out) : scale_with(2, 0, levels, count, s, out);
    else
        s->has_second ? scale_with(4, 1, levels, count, s, out) : scale_with(4, 0, levels, count, s, out);
}

/* The float resizes and the warps */

typedef __m128 quad;
INLINE quad quad_load(const float *from) { return _mm_loadu_ps(from); }
INLINE void quad_store(float *to, quad a) { _mm_storeu_ps(to, a); }
INLINE quad quad_splat(float value) { return _mm_set1_ps(value); }
INLINE quad quad_add(quad a, quad b) { return _mm_add_ps(a, b); }
INLINE quad quad_subtract(quad a, quad b) { return _mm_sub_ps(a, b); }
INLINE quad quad_multiply(quad a, quad b) { return _mm_mul_ps(a, b); }
INLINE quad quad_fuse(quad a, quad b, quad c) { return _mm_fmadd_ps(a, b, c); }

#include "float_loops.h"
#include "plain_loops.h"

const cp_loops cp_avx2_loops = {EVERY_LOOP, .scale = scale};

#endif
