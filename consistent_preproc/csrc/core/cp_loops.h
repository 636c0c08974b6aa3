/* The inner loops, which each instruction set has in a file of its own: scalar.c, avx2.c and neon.c.
 *
 * None reads or writes beyond the lengths that it is given, unless it says so here. A length that is no multiple of the
 * vector ends with a block that overlaps the one before it, and a length that is shorter goes to scalar.c.
 */
#ifndef CP_LOOPS_H
#define CP_LOOPS_H

#include "consistent_preproc.h"
#include "cp_passes.h"
#include "cp_pixels.h"

#if defined(__x86_64__) && defined(__GNUC__)
#define CP_HAS_AVX2 1
#if __GNUC__ >= 9 || __clang_major__ >= 10
#define CP_HAS_AVX512 1
#endif
#elif defined(__AARCH64EL__) && defined(__GNUC__)
#define CP_HAS_NEON 1
#if defined(__ARM_FEATURE_DOTPROD) || (defined(__linux__) && (__GNUC__ >= 9 || __clang_major__ >= 16))
#define CP_HAS_NEON_DOT 1
#endif
#endif

/* Asks for memory before it is needed. The address may lie beyond the object. */
#ifdef __GNUC__
#define CP_PREFETCH(start, offset) __builtin_prefetch((const void *)((uintptr_t)(start) + (uintptr_t)(offset)))
#else
#define CP_PREFETCH(start, offset) (void)(start)
#endif
#define CP_AHEAD 1024 /* bytes, in a stream */

#define CP_STRIP 32  /* rows that are transposed together, so that a SIMD lane is a row */
#define CP_BLOCK 16  /* outputs of one shuffle, or of one step of the dot products */
#define CP_WINDOW 64 /* bytes that a shuffle reads at a time */
#define CP_SLACK 16  /* bytes that the loops across a row may read beyond an output's last tap */

/* Where the block that covers item `next` starts, so that it ends inside `count`. */
static inline size_t cp_block_start(size_t next, size_t block, size_t count) {
    return next + block <= count ? next : count - block;
}

static inline int32_t cp_whole_blocks(int32_t count) { return (count + CP_BLOCK - 1) / CP_BLOCK * CP_BLOCK; }

static inline int32_t cp_weight(const cp_taps *taps, int32_t output, int32_t k) {
    const size_t at = (size_t)output * (size_t)taps->width + (size_t)k;
    return taps->low[at] + (taps->high ? taps->high[at] * (1 << CP_LIMB_BITS) : 0);
}

/* Channel c of pixel x is row[x * bytes + offset[c]]. With one byte a pixel, the channels are planes. */
typedef struct {
    int32_t bytes, channels, offset[3];
} cp_pixel;

/* One plane of `width` bytes per channel. */
static inline cp_pixel cp_planes(int32_t channels, int32_t width) {
    const int32_t step = channels == 3 ? width : 0;
    const cp_pixel pixel = {1, channels, {0, step, 2 * step}};
    return pixel;
}

/* Bytes to pick from a row. Those of each CP_BLOCK outputs lie in `windows` windows from the block's start on. */
typedef struct {
    int32_t blocks, windows;
    int32_t *starts;
    uint8_t *places; /* of each output, counted from its block's start */
} cp_shuffle;

/* The horizontal pass of one of OpenCV's kernels, on rows that begin at pixel taps->start. */
typedef struct {
    const cp_taps *taps;
    cp_pixel pixel;
    const int32_t *offsets; /* in bytes, of each output's first tap */
    int32_t from, to;       /* the outputs to compute. Only scalar.c takes those near an edge */
} cp_across;

/* A factor to twice the precision of a float. fma(x, high, x * low) then rounds as a division does, nearly always. */
typedef struct {
    float high[12], low[12];
} cp_factor;

/* Arithmetic that takes the place of the table: (level * first - mean) * second. Entry i is for sample i of a row, and
 * the entries repeat after three. To bytes, it is level * first.high - mean, rounded, clamped, and xor `flip`. */
typedef struct {
    int32_t element_bytes;
    int has_second;  /* if not, a float is level * first */
    int is_over_255; /* first is 1/255 in every channel */
    uint8_t flip;
    cp_factor first, second;
    float mean[12];
} cp_scaling;

#define CP_SCALED 48 /* the fewest samples that can be scaled */

/* One row of a warp's result: the source pixel that each output picks, or the upper left of the four that it mixes. */
typedef struct {
    int32_t *x, *y;
    int32_t *offsets; /* of those pixels in a cp_area, or -1 outside it */
    float *across, *down;
    float *depth;         /* room for a perspective's divisors */
    uint32_t *corners[4]; /* those pixels' bytes, in reading order */
} cp_samples;

/* The pixels of a source that can be read where they lie. Their offsets fit int32. */
typedef struct {
    uint32_t rows, columns, stride, bytes;
} cp_area;

/* The loops in float32. A pixel is four floats, of which the last is not used. */
typedef struct {
    /* `row` begins at pixel 0, and has CP_FLOAT_MARGIN copies of each edge beyond it. */
    void (*across)(const float *row, const cp_taps *taps, cp_arithmetic arithmetic, float *out);
    void (*down)(const float *const *rows, size_t count, const cp_taps *taps, int32_t y, cp_arithmetic arithmetic,
                 float *out);
    void (*four_corners)(const float *upper, const float *lower, const float *weights, const cp_taps *across,
                         float *out);
    void (*operate)(const cp_operation *operation, size_t pixels, float *row);
    /* Where the outputs of a warp's row `y` lie. */
    void (*locate)(const cp_pass *pass, int32_t y, const cp_samples *samples);
    /* Fills `offsets`, and returns whether all lie inside. */
    int (*place)(const cp_samples *samples, size_t count, const cp_area *area);
    /* The first three bytes of the corners. */
    void (*mix)(const cp_samples *samples, size_t count, int is_exact, uint32_t *out);
} cp_float_loops;

typedef struct {
    /* From a camera's samples to pixels of four bytes */

    void (*unzip)(const uint8_t *pairs, size_t count, uint8_t *even, uint8_t *odd);
    /* If it `is_paired`, `count` is even, and two pixels share each U and V. */
    void (*yuv_to_rgbx)(const uint8_t *y, const uint8_t *u, const uint8_t *v, size_t count, int is_paired,
                        const cp_yuv_rule *rule, uint8_t *out);
    /* The middle one of three rows, which reach a pixel further on each side. Every second pixel from `phase` on has
     * the channel `own`, and the others are green. */
    void (*bayer_to_rgbx)(const uint8_t *const *rows, size_t count, size_t phase, int own, uint8_t *out);

    /* Whole ratios */

    /* Writes whole blocks. The row that is `next` is only prefetched. */
    void (*shuffle)(const uint8_t *row, const uint8_t *next, const cp_shuffle *shuffle, uint8_t *out);
    /* The rounded mean of each two by two pixels, which keep their `bytes` bytes. */
    void (*halve)(const uint8_t *upper, const uint8_t *lower, size_t bytes, size_t count, uint8_t *out);

    /* OpenCV's kernels. The linear one writes planes, and the others four lanes a pixel, in the source's order. */

    void (*linear_across)(const uint8_t *row, const cp_across *across, int16_t *planes);
    void (*linear_down)(const int16_t *upper, const int16_t *lower, const int16_t *weights, size_t count, uint8_t *out);
    void (*sum_across)(const uint8_t *row, const cp_across *across, uint32_t *out);
    void (*sum_reals_across)(const uint8_t *row, const cp_across *across, float *out);
    /* totals += weight * row, and then to the nearest byte */
    void (*add_row)(const uint32_t *row, int32_t weight, size_t count, uint32_t *totals);
    void (*add_real_row)(const float *row, float weight, size_t count, float *totals);
    void (*round_row)(const uint32_t *totals, int bits, size_t count, uint8_t *out);
    void (*round_real_row)(const float *totals, size_t count, uint8_t *out);

    /* Pillow's and torch's filters */

    /* columns[b * CP_STRIP + r] = rows[r][skip + b], and back */
    void (*to_columns)(const uint8_t *const *rows, size_t skip, size_t bytes, uint8_t *columns);
    void (*to_rows)(const uint8_t *columns, size_t bytes, uint8_t *rows, size_t stride);
    /* Outputs `from` up to `to`, from columns that begin at pixel first[from], into one plane per channel. */
    void (*sum_columns)(const uint8_t *columns, const cp_pixel *pixel, const cp_taps *taps, int32_t from, int32_t to,
                        uint8_t *planes);
    /* Output row `y`, from one row per tap. */
    void (*sum_rows)(const uint8_t *const *rows, size_t bytes, const cp_taps *taps, int32_t y, uint8_t *out);

    /* Into the tensor. Any pixels become planes that lie `pitch` apart, or pixels of three bytes, each byte xor `flip`.
     */

    void (*split)(const uint8_t *row, const cp_pixel *pixel, size_t count, uint8_t flip, uint8_t *planes, size_t pitch);
    void (*pack)(const uint8_t *row, const cp_pixel *pixel, size_t count, uint8_t flip, uint8_t *out);
    /* NULL where the table is faster. */
    void (*scale)(const uint8_t *levels, size_t count, const cp_scaling *scaling, uint8_t *out);

    const cp_float_loops *floats;
} cp_loops;

extern const cp_loops cp_scalar_loops, cp_avx2_loops, cp_neon_loops;

/* Pillow's and torch's filters by byte dot products, in avx512.c and neon_dot.c. dots.c explains them. */

#define CP_DOT_BITS 22 /* of a weight */
#define CP_DOT_LIMBS 3 /* the signed bytes that it is split into */
#define CP_DOT_TAPS 4  /* in one dot product, which is a group of taps */
#define CP_DOT_WORDS(groups) (2 + CP_DOT_LIMBS * (groups))

/* The horizontal taps. Each vector of outputs has CP_DOT_WORDS vectors: the places of its first four pixels, where its
 * sums start, and then the limbs of each group. */
typedef struct {
    int32_t outputs, groups;
    int32_t reach;   /* how many pixels all groups of a vector take theirs from, at most */
    int32_t *starts; /* the pixel that each vector's places are counted from */
    uint8_t *words;
} cp_dot_taps;

typedef struct {
    int32_t lanes, window; /* the outputs in a vector, and the pixels that it can take them from */
    uint8_t flip;          /* 0x80 if the instruction takes pixels as signed */
    /* From planes that can be read a window beyond their taps, to the next entry of the ring. */
    void (*across)(const uint8_t *planes, size_t pitch, int32_t channels, const cp_dot_taps *taps,
                   const uint32_t *previous, uint32_t *entry);
    /* From one entry per group. `words` are where the sums start, and then the limbs of each group. */
    void (*down)(const uint32_t *const *entries, int32_t groups, const uint32_t *words, size_t count, uint8_t *out);
} cp_dot_loops;

extern const cp_dot_loops cp_avx512_dots, cp_neon_dots;

#endif
