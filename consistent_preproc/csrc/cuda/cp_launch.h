/* What the host hands to the kernel. Every pointer here is an address on the GPU. */
#ifndef CP_LAUNCH_H
#define CP_LAUNCH_H

#include "../core/cp_pixels.h"

/* A block of threads computes a tile of this many output pixels. */
#define CP_TILE_WIDTH 32
#define CP_TILE_HEIGHT 8

/* One component of a frame, such as green or U. Its samples are `down` and `across` bytes apart. */
typedef struct {
    const uint8_t *first;
    int32_t down, across;
} cp_component;

typedef enum { CP_AS_RGB, CP_AS_YUV, CP_AS_RGBA_OVER_BACKGROUND, CP_AS_BAYER, CP_AS_GRAY16 } cp_encoding;

/* Described by components, all formats of one encoding are read by the same code. */
typedef struct {
    cp_encoding encoding;
    cp_size size;
    cp_component components[4];
    cp_yuv_rule yuv;
    int32_t halves_rows;         /* two rows share their chroma, as two columns always do */
    int32_t red_row, red_column; /* in a mosaic's 2 x 2 pixels */
    int32_t background[3];
    int32_t window[2];
} cp_gpu_frame;

/* The work for one tensor: passes of which only one resizes or warps. The others only move pixels or make them gray. */
typedef struct {
    const cp_pass *passes;
    const cp_filter *filter;
    int32_t pass_count;
    int32_t main_pass; /* the one that resizes or warps, or else the first */
    int32_t top, left; /* where the first pass's input lies in the frame, or outside it */
    uint32_t tensor_fill;
} cp_job;

typedef struct {
    cp_gpu_frame frame;
    cp_spec form; /* without its steps and its tensor_fill */
    const cp_job *jobs;
    uint8_t *tensors; /* a slot for each job */
    cp_size slot;
    uint32_t blank; /* the element for what a smaller tensor leaves of its slot */
} cp_launch;

#endif
