/* What the core's files share. */
#ifndef CP_INTERNAL_H
#define CP_INTERNAL_H

/* A multiply and an add that the compiler fuses round once and not twice, which changes the bytes. Our own builds turn
 * that off with a flag, and these lines do it for any other. GCC fuses only outside its ISO modes. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(_MSC_VER)
#pragma fp_contract(off)
#elif defined(__GNUC__) && !defined(__STRICT_ANSI__)
#pragma GCC optimize("fp-contract=off")
#endif

#include "cp_loops.h"

#if defined(__FAST_MATH__) || defined(_M_FP_FAST)
#error "-ffast-math changes the bytes"
#endif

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

typedef enum { CP_NO_SHORTCUT, CP_ONLY_PICKS, CP_ONLY_HALVES } cp_shortcut;

typedef struct cp_planned_pass {
    cp_pass pass;
    cp_filter filter; /* if the pass resizes */
    cp_shortcut shortcut;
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

/* isa.c: the loops that this CPU can run */

typedef struct {
    const char *name;
    const cp_loops *loops;
    const cp_dot_loops *dots; /* or NULL */
} cp_instruction_set;

/* NULL if it can't run here. */
const cp_instruction_set *cp_choose_isa(cp_isa isa);

/* source.c: a pass's input, row by row */

typedef struct {
    const cp_image *image;
    const cp_loops *loops;
    int32_t top, left; /* where the pass's first pixel lies in the image, or outside it */
    int32_t gray;
    int is_inside; /* no pixel lies outside the image */
    int in_place;  /* rows need no conversion, and so no buffer */
    cp_pixel pixel;
} cp_source;

#define CP_CONVERTED_BYTES 4 /* the most that a pixel takes in a row's buffer */

typedef struct {
    int count; /* 0 if there is no such format, or no image of this size in it */
    int32_t rows[3], row_bytes[3];
} cp_plane_sizes;

static inline const uint8_t *cp_row_of(const cp_image *image, int plane, int32_t y) {
    return image->planes[plane] + y * image->strides[plane];
}

cp_plane_sizes cp_planes_of(cp_format format, cp_size size);
cp_status cp_check_image(const cp_image *image);
void cp_open_source(cp_source *source, const cp_image *image, int32_t top, int32_t left, const cp_pass *pass,
                    const cp_loops *loops);
/* Pixels `start` up to `end` of a row, laid out as source->pixel says: in the image itself, or in `buffer`. */
const uint8_t *cp_read_row(const cp_source *source, int32_t y, int32_t start, int32_t end, uint8_t *buffer);

/* yuv.c: a row of a YUV image */

static inline int cp_is_yuv(cp_format format) { return format > CP_FORMAT_GRAY && format < CP_FORMAT_BAYER_RGGB; }

/* Pixel x has y[x * luma_step], and u and v at x / 2 * chroma_step. */
typedef struct {
    const uint8_t *y, *u, *v;
    int32_t luma_step, chroma_step;
} cp_yuv_row;

extern const cp_yuv_rule cp_yuv_rules[]; /* by cp_yuv */

cp_yuv_row cp_yuv_row_of(const cp_image *image, int32_t y);
/* Pixels `start` up to `end` of the image's row, to four bytes each. */
void cp_convert_yuv(const cp_image *image, int32_t y, int32_t start, int32_t end, const cp_loops *loops, uint8_t *out);

/* scaling.c: arithmetic in place of the table */

/* Fills one scaling per plane of the tensor, and returns whether they give the table's every entry. */
int cp_find_scalings(const cp_spec *form, const cp_loops *loops, cp_scaling scalings[3]);

/* sink.c: a pass's output, through the table and into the layout */

#define CP_PATTERN 96 /* bytes that hold a whole number of any pixel, and of any vector */

typedef enum { CP_BY_COPYING, CP_BY_SCALING, CP_BY_TABLE } cp_writing;

typedef struct {
    const cp_spec *form; /* its steps don't matter here */
    const cp_pass *pass;
    const cp_loops *loops;
    uint8_t *tensor;
    uint8_t *levels; /* room for a row of bytes in the tensor's layout */
    cp_writing writing;
    uint8_t flip; /* that a copied byte is xor-ed with */
    /* One for each plane. H x W x C memory is a single plane. */
    cp_scaling scalings[3];
    uint8_t padding[3][CP_PATTERN];
} cp_sink;

void cp_open_sink(cp_sink *sink, const cp_spec *form, const cp_pass *pass, const cp_loops *loops, uint8_t *levels,
                  void *tensor);
/* Where to put row `y` for cp_write_row: in the tensor itself if it would be copied as it is, and else in `buffer`. */
uint8_t *cp_place_for_row(const cp_sink *sink, int32_t y, const cp_pixel *pixel, uint8_t *buffer);
/* A row of kept pixels, with its padding. */
void cp_write_row(const cp_sink *sink, int32_t y, const uint8_t *row, const cp_pixel *pixel);
/* The same for a float resize's pixels, of four floats each, once every operation has been applied. */
void cp_write_float_row(const cp_sink *sink, int32_t y, const float *row);
/* Once all rows are there: the padding above and below, and a border all round. */
void cp_finish_padding(const cp_sink *sink);

/* The resizes and the warp, each in a file of its own. With an arena that has no memory, these only measure, and use
 * no source or sink. */

cp_shortcut cp_shortcut_of(const cp_pass *pass, const cp_filter *filter);
void cp_pick_pixels(const cp_pass *pass, const cp_filter *filter, const cp_source *source, const cp_sink *sink,
                    cp_arena *arena);
void cp_halve(const cp_pass *pass, const cp_filter *filter, const cp_source *source, const cp_sink *sink,
              cp_arena *arena);
/* Returns 0, with nothing written, if the taps don't suit. */
int cp_resize_by_dots(const cp_pass *pass, const cp_filter *filter, const cp_dot_loops *dots, const cp_source *source,
                      const cp_sink *sink, cp_arena *arena);
void cp_resize_in_two_passes(const cp_pass *pass, const cp_filter *filter, const cp_source *source, const cp_sink *sink,
                             cp_arena *arena);
void cp_resize_row_by_row(const cp_pass *pass, const cp_filter *filter, const cp_source *source, const cp_sink *sink,
                          cp_arena *arena);
void cp_resize_floats(const cp_pass *pass, const cp_filter *filter, const cp_source *source, const cp_sink *sink,
                      cp_arena *arena);
void cp_run_warp(const cp_pass *pass, const cp_source *source, const cp_sink *sink, cp_arena *arena);

/* run.c: the passes on the CPU */

/* The part of the workspace that one pass needs. */
uint64_t cp_scratch_bytes(const cp_planned_pass *planned);
/* cp_run_plan on a window of the image, which has the plan's size and may reach beyond the image. */
cp_status cp_run_window(const cp_plan *plan, const cp_image *image, int32_t top, int32_t left,
                        const cp_workspace *workspace, void *tensor, size_t tensor_bytes);

#endif
