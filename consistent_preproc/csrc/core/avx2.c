/* The inner loops in AVX2. Each function names its target, so one build runs on every x86-64 CPU.
 *
 * A length that is no multiple of the vector ends with a block that overlaps the one before it.
 */
#include "cp_internal.h"

#ifdef CP_HAS_AVX2
#include <immintrin.h>
#include <string.h>

#define AVX2 __attribute__((target("avx2"))) static
#define AVX2_INLINE __attribute__((target("avx2"), always_inline)) static inline

AVX2_INLINE __m256i load(const void *from) { return _mm256_loadu_si256(from); }
AVX2_INLINE void store(void *to, __m256i value) { _mm256_storeu_si256(to, value); }

AVX2_INLINE __m256i join(__m128i low, __m128i high) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(low), high, 1);
}

/* Transposes a 16 x 16 block in each half of the vectors: four perfect shuffles. */
AVX2_INLINE void transpose(__m256i v[16]) {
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

AVX2 void to_columns(const uint8_t *const *rows, size_t skip, size_t bytes, uint8_t *columns) {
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
        for (int r = 0; r < 16; r++)
            v[r] = join(_mm_loadu_si128((const void *)(rows[r] + skip + b)),
                        _mm_loadu_si128((const void *)(rows[r + 16] + skip + b)));
        transpose(v);
        for (size_t i = 0; i < 16; i++) store(columns + (b + i) * CP_STRIP, v[i]);
    }
}

AVX2 void to_rows(const uint8_t *columns, size_t bytes, uint8_t *rows, size_t stride) {
    if (bytes < 16) {
        cp_scalar_loops.to_rows(columns, bytes, rows, stride);
        return;
    }
    for (size_t next = 0; next < bytes; next += 16) {
        const size_t b = cp_block_start(next, 16, bytes);
        __m256i v[16];
        for (size_t i = 0; i < 16; i++) v[i] = load(columns + (b + i) * CP_STRIP);
        transpose(v);
        for (size_t r = 0; r < 16; r++) {
            _mm_storeu_si128((void *)(rows + r * stride + b), _mm256_castsi256_si128(v[r]));
            _mm_storeu_si128((void *)(rows + (r + 16) * stride + b), _mm256_extracti128_si256(v[r], 1));
        }
    }
}

/* 32 sums, one set for each limb of the weights. */
typedef struct {
    __m256i low[4], high[4];
} sums;

AVX2_INLINE sums start_sums(int bits) {
    const __m256i half = _mm256_set1_epi32((1 << bits) / 2), zero = _mm256_setzero_si256();
    return (sums){{half, half, half, half}, {zero, zero, zero, zero}};
}

AVX2_INLINE __m256i weight_pair(const int16_t *weights) {
    int32_t pair;
    memcpy(&pair, weights, sizeof pair);
    return _mm256_set1_epi32(pair);
}

/* Adds taps `at` and `at + 1`. An odd last tap is paired with itself, under a zero weight. */
AVX2_INLINE void add_taps(sums *s, const uint8_t *a, const uint8_t *b, const cp_taps *taps, size_t at, int has_high) {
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

AVX2_INLINE __m256i to_bytes(const sums *s, int bits) {
    __m256i t[4];
    for (int i = 0; i < 4; i++)
        t[i] = _mm256_srav_epi32(_mm256_add_epi32(s->low[i], _mm256_slli_epi32(s->high[i], CP_LIMB_BITS)),
                                 _mm256_set1_epi32(bits));
    return _mm256_packus_epi16(_mm256_packs_epi32(t[0], t[1]), _mm256_packs_epi32(t[2], t[3]));
}

/* Enlarging and mild shrinking take one or two. As a constant that unrolls the loop, and the sums stay in registers. */
static inline size_t pairs_of(const cp_taps *taps, int32_t output) { return (size_t)(taps->count[output] + 1) / 2; }

/* One output in every channel. */
AVX2_INLINE void sum_column(int has_high, size_t pairs, const uint8_t *first, const cp_pixel *pixel,
                            const cp_taps *taps, int32_t x, uint8_t *planes) {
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

AVX2_INLINE void sum_columns_with(int has_high, const uint8_t *columns, cp_pixel pixel, cp_taps taps, int32_t from,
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

AVX2 void sum_columns(const uint8_t *columns, const cp_pixel *pixel, const cp_taps *taps, int32_t from, int32_t to,
                      uint8_t *planes) {
    if (taps->high)
        sum_columns_with(1, columns, *pixel, *taps, from, to, planes);
    else
        sum_columns_with(0, columns, *pixel, *taps, from, to, planes);
}

AVX2_INLINE void sum_row(int has_high, size_t pairs, const uint8_t *const *rows, size_t bytes, cp_taps taps, int32_t y,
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

AVX2_INLINE void sum_rows_with(int has_high, const uint8_t *const *rows, size_t bytes, cp_taps taps, int32_t y,
                               uint8_t *out) {
    switch (pairs_of(&taps, y)) {
    case 1: sum_row(has_high, 1, rows, bytes, taps, y, out); break;
    case 2: sum_row(has_high, 2, rows, bytes, taps, y, out); break;
    default: sum_row(has_high, pairs_of(&taps, y), rows, bytes, taps, y, out);
    }
}

AVX2 void sum_rows(const uint8_t *const *rows, size_t bytes, const cp_taps *taps, int32_t y, uint8_t *out) {
    if (bytes < 32)
        cp_scalar_loops.sum_rows(rows, bytes, taps, y, out);
    else if (taps->high)
        sum_rows_with(1, rows, bytes, *taps, y, out);
    else
        sum_rows_with(0, rows, bytes, *taps, y, out);
}

/* Eight bytes from each of two places: both neighbours of two outputs. */
AVX2_INLINE __m128i neighbours(const uint8_t *row, const int32_t *first, int32_t start, int32_t bytes) {
    return _mm_unpacklo_epi64(_mm_loadl_epi64((const void *)(row + (first[0] - start) * bytes)),
                              _mm_loadl_epi64((const void *)(row + (first[1] - start) * bytes)));
}

AVX2 void linear_across(const uint8_t *row, const cp_pixel *pixel, const cp_taps *taps, int32_t from, int16_t *planes) {
    const int32_t bytes = pixel->bytes, channels = pixel->channels, start = taps->start, outputs = taps->outputs;
    const int32_t *first = taps->first, last_safe = taps->end - (8 + bytes - 1) / bytes;
    const int16_t *weights = taps->low;
    __m256i to_front[3], to_back[3]; /* a channel's neighbours as 16-bit pairs, in either half of each lane */
    for (int c = 0; c < 3; c++) {
        const short left = (short)(pixel->offset[c] - 256), right = (short)(left + bytes);
        const __m128i pairs = _mm_setr_epi16(left, right, (short)(left + 8), (short)(right + 8), -1, -1, -1, -1);
        to_front[c] = join(pairs, pairs);
        to_back[c] = _mm256_shuffle_epi32(to_front[c], _MM_SHUFFLE(1, 0, 3, 2));
    }
    int32_t x = from;
    for (; x + 8 <= outputs && first[x + 7] <= last_safe; x += 8) {
        const __m256i front =
            join(neighbours(row, first + x, start, bytes), neighbours(row, first + x + 4, start, bytes));
        const __m256i back =
            join(neighbours(row, first + x + 2, start, bytes), neighbours(row, first + x + 6, start, bytes));
        for (int32_t c = 0; c < 3 && c < channels; c++) {
            const __m256i pairs =
                _mm256_or_si256(_mm256_shuffle_epi8(front, to_front[c]), _mm256_shuffle_epi8(back, to_back[c]));
            const __m256i total = _mm256_srai_epi32(_mm256_madd_epi16(pairs, load(weights + 2 * x)), CP_ROW_BITS);
            _mm_storeu_si128((void *)(planes + c * outputs + x),
                             _mm_packs_epi32(_mm256_castsi256_si128(total), _mm256_extracti128_si256(total, 1)));
        }
    }
    cp_scalar_loops.linear_across(row, pixel, taps, x, planes);
}

AVX2 void linear_down(const int16_t *upper, const int16_t *lower, const int16_t *weights, size_t count, uint8_t *out) {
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

AVX2_INLINE __m256i times(__m256i values, int32_t factor) {
    return _mm256_mullo_epi32(values, _mm256_set1_epi32(factor));
}

AVX2_INLINE __m256i level(__m256i luma, __m256i chroma) {
    return _mm256_srai_epi32(_mm256_add_epi32(luma, chroma), CP_YUV_BITS);
}

AVX2 void nv12_to_rgbx(const uint8_t *y, const uint8_t *uv, size_t count, const cp_yuv_rule *given, uint8_t *out) {
    const cp_yuv_rule rule = *given;
    const __m128i planar_to_packed = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    size_t x = 0;
    for (; x + 8 <= count; x += 8) {
        const __m128i lifted = _mm_subs_epu8(_mm_loadl_epi64((const void *)(y + x)), _mm_set1_epi8((char)rule.black));
        const __m256i luma =
            _mm256_add_epi32(times(_mm256_cvtepu8_epi32(lifted), rule.luma), _mm256_set1_epi32(1 << (CP_YUV_BITS - 1)));
        const __m256i chroma =
            _mm256_sub_epi32(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(uv + x))), _mm256_set1_epi32(128));
        const __m256i u = _mm256_shuffle_epi32(chroma, _MM_SHUFFLE(2, 2, 0, 0)),
                      v = _mm256_shuffle_epi32(chroma, _MM_SHUFFLE(3, 3, 1, 1));
        const __m256i green = level(luma, _mm256_add_epi32(times(u, rule.green_u), times(v, rule.green_v)));
        const __m256i red = level(luma, times(v, rule.red_v)), blue = level(luma, times(u, rule.blue_u));
        const __m256i planar = _mm256_packus_epi16(_mm256_packs_epi32(red, green), _mm256_packs_epi32(blue, blue));
        store(out + 4 * x, _mm256_shuffle_epi8(planar, join(planar_to_packed, planar_to_packed)));
    }
    cp_scalar_loops.nv12_to_rgbx(y + x, uv + x, count - x, given, out + 4 * x);
}

AVX2 void pack(const uint8_t *row, const cp_pixel *pixel, size_t count, uint8_t *out) {
    uint8_t order[16] = {0};
    for (int i = 0; i < 12; i++) order[i] = (uint8_t)(i / 3 * 4 + pixel->offset[i % 3]);
    const __m256i shuffle = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)order));
    const __m256i closing = _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7); /* the gap between the halves */
    size_t x = 0;
    for (; x + 11 <= count; x += 8) /* eight pixels at a time, and eight bytes more, which the next ones overwrite */
        store(out + 3 * x, _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(load(row + 4 * x), shuffle), closing));
    cp_scalar_loops.pack(row + 4 * x, pixel, count - x, out + 3 * x);
}

#define LOOP __attribute__((target("avx2,fma"))) static
#define INLINE __attribute__((target("avx2,fma"), always_inline)) static inline

typedef __m128 quad;
INLINE quad quad_load(const float *from) { return _mm_loadu_ps(from); }
INLINE void quad_store(float *to, quad a) { _mm_storeu_ps(to, a); }
INLINE quad quad_splat(float value) { return _mm_set1_ps(value); }
INLINE quad quad_add(quad a, quad b) { return _mm_add_ps(a, b); }
INLINE quad quad_subtract(quad a, quad b) { return _mm_sub_ps(a, b); }
INLINE quad quad_multiply(quad a, quad b) { return _mm_mul_ps(a, b); }
INLINE quad quad_fuse(quad a, quad b, quad c) { return _mm_fmadd_ps(a, b, c); }

#include "float_loops.h"

const cp_loops cp_avx2_loops = {"avx2",        to_columns,  to_rows,      sum_columns, sum_rows,
                                linear_across, linear_down, nv12_to_rgbx, pack,        &float_loops};
#endif
