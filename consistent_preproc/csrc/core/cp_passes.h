/* What planning decides, and the CPU and the GPU carry out. Arrays of two are indexed by axis: 0 is vertical. */
#ifndef CP_PASSES_H
#define CP_PASSES_H

#include "cp_spec.h"

#define CP_LIMB_BITS 11 /* a 22-bit weight is two limbs that fit 16-bit multiplies */

/* `source` pixels from `skip` on become `target`, of which `kept` from `first` on are computed.
 * They are placed `before` pixels into an output of length `output`. */
typedef struct {
    int32_t skip, source, target, first, kept, before, output;
} cp_axis;

typedef struct {
    int32_t kernel, repeats_edges;
    cp_matrix inverse;
    uint8_t fill[3];
} cp_planned_warp;

/* As many steps as one trip over the pixels can do: cut, gray, resize, cut, pad. A warp takes the place of
 * the first three. */
typedef struct {
    cp_axis axis[2];
    cp_planned_warp warp;
    int32_t gray;
    cp_kernel kernel;
    int is_padded, fills_tensor, keeps_floats, is_last;
    int32_t border;
    uint8_t fill[3]; /* unless it `fills_tensor`, with the spec's tensor_fill */
} cp_pass;

typedef enum {
    CP_PICK,
    CP_ROUND_EACH_PASS,
    CP_ROUND_ONCE,
    CP_TRUNCATE_ROWS,
    CP_BLOCK_MEAN,
    CP_FLOAT_SUM,
    CP_EACH_AXIS, /* from here on, the float kernels */
    CP_FOUR_CORNERS,
    CP_INTERPOLATE
} cp_arithmetic;

/* Which taps after the first are added by a fused multiply-add. */
typedef enum { CP_FUSE_NONE, CP_FUSE_ALL, CP_FUSE_LAST } cp_fusing;

/* CP_FUSE_LAST leaves whole groups of this many taps unfused. */
#define CP_VECTOR_TAPS 4
/* How far a float kernel's taps may reach beyond an edge. */
#define CP_FLOAT_MARGIN 2

/* Output i reads count[i] pixels from first[i] on. Taps that reach beyond an edge are moved onto it. */
typedef struct {
    int32_t outputs, width; /* weights are `width` apart, and zero beyond each count */
    int32_t start, end;     /* the source pixels that are read */
    int bits;
    int32_t *first, *count;
    int16_t *low, *high; /* weight = low + high * 2^CP_LIMB_BITS; `high` is NULL where `low` holds it all */
    float *real;         /* in their place for CP_FLOAT_SUM and the float kernels */
    cp_fusing fusing;
    int second_first; /* a float sum starts with its second tap, and then adds the first */
} cp_taps;

typedef struct {
    cp_arithmetic arithmetic;
    int vertical_first;
    cp_taps down, across;
    float block_scale; /* for CP_BLOCK_MEAN: one over the pixels in a block */
} cp_filter;

#endif
