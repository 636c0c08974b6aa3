/* What the core's files share. */
#ifndef CP_INTERNAL_H
#define CP_INTERNAL_H

#include "consistent_preproc.h"
#include "cp_passes.h"
#include "cp_pixels.h"

#ifdef __FAST_MATH__
#error "-ffast-math changes the bytes"
#endif

#if defined(__x86_64__) && defined(__GNUC__)
#define CP_HAS_AVX2 1
#elif defined(__aarch64__) && defined(__GNUC__)
#define CP_HAS_NEON 1
#endif

#define CP_STRIP 32     /* rows that are transposed together, so that a SIMD lane is a row */
#define CP_ALIGNMENT 64 /* a cache line, and enough for any vector */

/* Hands out a workspace. With no memory it only counts, so measuring and running can't disagree. */
typedef struct {
    uint8_t *memory;
    uint64_t used;
} cp_arena;

static inline void *cp_take(cp_arena *arena, uint64_t bytes) {
    void *start = arena->memory ? arena->memory + arena->used : NULL;
    arena->used += (bytes + CP_ALIGNMENT - 1) / CP_ALIGNMENT * CP_ALIGNMENT;
    return start;
}

/* An arena on memory of any alignment, of which it skips at most CP_ALIGNMENT bytes. */
static inline cp_arena cp_arena_on(void *memory) {
    const cp_arena arena = {(uint8_t *)memory + (CP_ALIGNMENT - (uintptr_t)memory % CP_ALIGNMENT), 0};
    return arena;
}

/* passes.c: from steps to trips over the pixels */

static inline int cp_is_resampled(const cp_pass *pass) { return pass->kernel.filter || pass->warp.kernel; }

cp_status cp_check_spec(const cp_spec *spec);
static inline int cp_has_warp(const cp_spec *spec) { return spec->step_count && spec->steps[0].op == CP_OP_WARP; }
/* Takes steps from `*next_step` on, and turns `*size` from the pass's input size into its output size.
 * `given`, unless it is NULL, takes the place of a warp's own matrix. */
cp_status cp_next_pass(const cp_spec *spec, const cp_matrix *given, int32_t *next_step, cp_size *size, cp_pass *pass);

/* mapping.c: the tensor's size, and the part of it that shows the image and not padding */

cp_status cp_image_box(const cp_spec *spec, cp_size source, cp_size *tensor, cp_box *box);

/* matrices.c: mirrors plan/matrices.py */

cp_status cp_invert(const cp_matrix *matrix, cp_matrix *inverse);
cp_status cp_matrix_of_box(const cp_warp *warp, cp_box box, cp_matrix *matrix);
cp_matrix cp_centered_matrix(float x, float y, float width, cp_size size);

/* taps.c and float_taps.c: mirror the Python kernels */

void cp_plan_filter(const cp_pass *pass, cp_arena *arena, cp_filter *filter);

typedef enum { CP_NO_WEIGHTS, CP_ONE_LIMB, CP_TWO_LIMBS, CP_REAL_WEIGHTS } cp_storage;

/* Takes zeroed taps from the arena, each with `width` as its count. Returns whether there is memory to fill. */
int cp_reserve_taps(cp_taps *taps, const cp_axis *axis, int32_t width, cp_storage kind, int bits, cp_arena *arena);

cp_arithmetic cp_plan_float_bilinear(const cp_pass *pass, const cp_axis *axis, cp_taps *taps, cp_arena *arena);
cp_arithmetic cp_plan_float_bicubic(const cp_pass *pass, const cp_axis *axis, cp_taps *taps, cp_arena *arena);
cp_arithmetic cp_plan_float_antialiased(int radius, const cp_pass *pass, const cp_axis *axis, cp_taps *taps,
                                        cp_arena *arena);
cp_arithmetic cp_plan_tensorflow_bilinear(const cp_axis *axis, cp_taps *taps, cp_arena *arena);

static inline int cp_is_float_filter(int32_t filter) { return filter >= CP_FILTER_TORCH_FLOAT_BILINEAR; }

/* plan.c: all passes with their taps. Nothing above this line touches a pixel, and nothing below it decides a size. */

typedef struct cp_planned_pass {
    cp_pass pass;
    cp_filter filter; /* if the pass resizes */
    const struct cp_planned_pass *next;
} cp_planned_pass;

struct cp_plan {
    cp_spec form; /* without its steps */
    cp_size source;
    cp_needs needs;
    uint64_t between[2]; /* the bytes of the two RGB images that the passes before the last take turns to write */
    const cp_planned_pass *first;
};

/* For a spec that has been checked: what a plan takes, and what running it does. */
cp_status cp_measure_parts(const cp_spec *spec, cp_size source, const cp_matrix *given, size_t *plan_bytes,
                           cp_needs *to_run);
/* Makes the plan in memory of the size that was measured. */
cp_status cp_fill_plan(const cp_spec *spec, cp_size source, const cp_matrix *given, void *memory, const cp_plan **plan);

/* scalar.c, avx2.c and neon.c: the inner loops. None reads or writes beyond the lengths that it is given. */

typedef struct {
    int32_t bytes, channels, offset[3]; /* of a pixel: its size, 1 or 3, and where R, G and B are */
} cp_pixel;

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
    const char *name;
    /* columns[b * CP_STRIP + r] = rows[r][skip + b], and back */
    void (*to_columns)(const uint8_t *const *rows, size_t skip, size_t bytes, uint8_t *columns);
    void (*to_rows)(const uint8_t *columns, size_t bytes, uint8_t *rows, size_t stride);
    /* Outputs `from` up to `to`, from columns that begin at pixel first[from], into one plane per channel. */
    void (*sum_columns)(const uint8_t *columns, const cp_pixel *pixel, const cp_taps *taps, int32_t from, int32_t to,
                        uint8_t *planes);
    /* Output row `y`, from one row per tap. */
    void (*sum_rows)(const uint8_t *const *rows, size_t bytes, const cp_taps *taps, int32_t y, uint8_t *out);
    /* OpenCV's linear kernel: outputs from `from` on, of a row that begins at taps->start, and then two such rows. */
    void (*linear_across)(const uint8_t *row, const cp_pixel *pixel, const cp_taps *taps, int32_t from,
                          int16_t *planes);
    void (*linear_down)(const int16_t *upper, const int16_t *lower, const int16_t *weights, size_t count, uint8_t *out);
    /* An even number of pixels, to four bytes each. */
    void (*nv12_to_rgbx)(const uint8_t *y, const uint8_t *uv, size_t count, const cp_yuv_rule *rule, uint8_t *out);
    /* From pixels of four bytes to pixels of three. */
    void (*pack)(const uint8_t *row, const cp_pixel *pixel, size_t count, uint8_t *out);
    const cp_float_loops *floats;
} cp_loops;

extern const cp_loops cp_scalar_loops, cp_avx2_loops, cp_neon_loops;

/* Where the block that covers byte `next` starts, so that it ends inside `bytes`. */
static inline size_t cp_block_start(size_t next, size_t block, size_t bytes) {
    return next + block <= bytes ? next : bytes - block;
}

/* source.c: a pass's input, row by row */

typedef struct {
    const cp_image *image;
    const cp_loops *loops;
    int32_t top, left; /* where the pass's first pixel lies in the image, or outside it */
    int32_t gray;
    int in_place; /* rows need no conversion, and so no buffer */
    cp_pixel pixel;
} cp_source;

#define CP_CONVERTED_BYTES 4 /* the most that a pixel takes in a row's buffer */

typedef struct {
    int count; /* 0 if there is no such format, or no image of this size in it */
    int32_t rows[3], row_bytes[3];
} cp_plane_sizes;

extern const cp_yuv_rule cp_yuv_rules[]; /* by cp_yuv */

cp_plane_sizes cp_planes_of(cp_format format, cp_size size);
cp_status cp_check_image(const cp_image *image);
void cp_open_source(cp_source *source, const cp_image *image, int32_t top, int32_t left, const cp_pass *pass,
                    const cp_loops *loops);
/* Pixels `start` up to `end` of a row, laid out as source->pixel says: in the image itself, or in `buffer`. */
const uint8_t *cp_read_row(const cp_source *source, int32_t y, int32_t start, int32_t end, uint8_t *buffer);

/* sink.c: a pass's output, through the table and into the layout */

typedef struct {
    const cp_spec *form; /* its steps don't matter here */
    const cp_pass *pass;
    const cp_loops *loops;
    uint8_t *tensor;
    int keeps_bytes; /* the tensor is H x W x 3 bytes, which the table leaves as they are */
} cp_sink;

cp_sink cp_open_sink(const cp_spec *form, const cp_pass *pass, const cp_loops *loops, void *tensor);
/* A row of kept pixels, with its padding. Channel c of pixel x is row[x * pixel->bytes + pixel->offset[c]]. */
void cp_write_row(const cp_sink *sink, int32_t y, const uint8_t *row, const cp_pixel *pixel);
/* The same for a float resize's pixels, of four floats each, once every operation has been applied. */
void cp_write_float_row(const cp_sink *sink, int32_t y, const float *row);
/* Once all rows are there: the padding above and below, and a border all round. */
void cp_finish_padding(const cp_sink *sink);

/* two_pass.c, row_by_row.c, floats.c and warp.c: with an arena that has no memory, these only measure, and use no
 * source or sink. */

void cp_resize_in_two_passes(const cp_pass *pass, const cp_filter *filter, const cp_source *source, const cp_sink *sink,
                             cp_arena *arena);
void cp_resize_row_by_row(const cp_pass *pass, const cp_filter *filter, const cp_source *source, const cp_sink *sink,
                          cp_arena *arena);
void cp_resize_floats(const cp_pass *pass, const cp_filter *filter, const cp_source *source, const cp_sink *sink,
                      cp_arena *arena);
void cp_run_warp(const cp_pass *pass, const cp_source *source, const cp_sink *sink, cp_arena *arena);

/* One plane of `width` bytes per channel. */
static inline cp_pixel cp_planes(int32_t channels, int32_t width) {
    const int32_t step = channels == 3 ? width : 0;
    const cp_pixel pixel = {1, channels, {0, step, 2 * step}};
    return pixel;
}

/* run.c: the passes on the CPU */

/* The part of the workspace that one pass needs. */
uint64_t cp_scratch_bytes(const cp_planned_pass *planned);
/* cp_run_plan on a window of the image, which has the plan's size and may reach beyond the image. */
cp_status cp_run_window(const cp_plan *plan, const cp_image *image, int32_t top, int32_t left,
                        const cp_workspace *workspace, void *tensor, size_t tensor_bytes);

#endif
