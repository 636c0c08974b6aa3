/* Running a plan on the CPU: share out the workspace, and make each pass in the fastest way that gives its bytes. */
#include <string.h>

#include "cp_internal.h"

static void copy_rows(const cp_pass *pass, const cp_source *source, const cp_sink *sink, cp_arena *arena) {
    const int32_t height = pass->axis[0].kept, width = pass->axis[1].kept;
    uint8_t *buffer = cp_take(arena, (uint64_t)width * CP_CONVERTED_BYTES);
    if (!buffer) return;
    const ptrdiff_t row_bytes = width * source->pixel.bytes;
    uint8_t *place = cp_place_for_row(sink, 0, &source->pixel, buffer);
    const int has_no_gaps = width == pass->axis[1].output && source->image->strides[0] == row_bytes;
    if (source->in_place && place != buffer && has_no_gaps) {
        memcpy(place, cp_read_row(source, 0, 0, width, NULL), (size_t)row_bytes * (size_t)height);
        return;
    }
    for (int32_t y = 0; y < height; y++)
        cp_write_row(sink, y, cp_read_row(source, y, 0, width, buffer), &source->pixel);
}

/* The way that serves every pass. With an arena that has no memory, this only measures. */
static void run_in_general(const cp_planned_pass *planned, const cp_source *source, const cp_sink *sink,
                           cp_arena *arena) {
    const cp_pass *pass = &planned->pass;
    if (pass->warp.kernel)
        cp_run_warp(pass, source, sink, arena);
    else if (!pass->kernel.filter)
        copy_rows(pass, source, sink, arena);
    else if (cp_is_float_filter(pass->kernel.filter))
        cp_resize_floats(pass, &planned->filter, source, sink, arena);
    else if (planned->filter.arithmetic == CP_PICK)
        cp_pick_pixels(pass, &planned->filter, source, sink, arena);
    else if (planned->filter.arithmetic == CP_ROUND_EACH_PASS)
        cp_resize_in_two_passes(pass, &planned->filter, source, sink, arena);
    else
        cp_resize_row_by_row(pass, &planned->filter, source, sink, arena);
}

static void run_pass(const cp_planned_pass *planned, const cp_dot_loops *dots, const cp_source *source,
                     const cp_sink *sink, cp_arena arena) {
    const cp_pass *pass = &planned->pass;
    cp_arena for_dots = arena;
    if (planned->shortcut == CP_ONLY_PICKS)
        cp_pick_pixels(pass, &planned->filter, source, sink, &arena);
    else if (planned->shortcut == CP_ONLY_HALVES)
        cp_halve(pass, &planned->filter, source, sink, &arena);
    else if (!dots || !pass->kernel.filter || !cp_resize_by_dots(pass, &planned->filter, dots, source, sink, &for_dots))
        run_in_general(planned, source, sink, &arena);
    cp_finish_padding(sink);
}

static uint8_t *take_levels(const cp_pass *pass, cp_arena *arena) {
    return cp_take(arena, (uint64_t)pass->axis[1].kept * 3);
}

/* Which way a pass takes depends on its taps and on the CPU. Neither is known yet, so there is room for each way. */
uint64_t cp_scratch_bytes(const cp_planned_pass *planned) {
    const cp_pass *pass = &planned->pass;
    cp_arena ways[4] = {{NULL, 0}}, most = {NULL, 0};
    run_in_general(planned, NULL, NULL, &ways[0]);
    if (pass->kernel.filter) {
        cp_pick_pixels(pass, &planned->filter, NULL, NULL, &ways[1]);
        cp_halve(pass, &planned->filter, NULL, NULL, &ways[2]);
        cp_resize_by_dots(pass, &planned->filter, NULL, NULL, NULL, &ways[3]);
    }
    for (int way = 0; way < 4; way++)
        if (ways[way].used > most.used) most = ways[way];
    take_levels(pass, &most);
    return most.used;
}

static cp_image as_rgb_image(const uint8_t *pixels, const cp_pass *written_by) {
    const cp_size size = {written_by->axis[0].output, written_by->axis[1].output};
    return (cp_image){.format = CP_FORMAT_RGB, .size = size, .planes = {pixels}, .strides = {size.width * 3}};
}

cp_status cp_run_window(const cp_plan *plan, const cp_image *image, int32_t top, int32_t left,
                        const cp_workspace *workspace, void *tensor, size_t tensor_bytes) {
    if (!plan || !workspace || !workspace->memory || !tensor) return CP_ERROR_NULL;
    const cp_instruction_set *set = cp_choose_isa(workspace->isa);
    const cp_status status = set ? cp_check_image(image) : CP_ERROR_ISA;
    if (status) return status;
    if (tensor_bytes < plan->needs.tensor_bytes) return CP_ERROR_TENSOR_SIZE;
    if (workspace->bytes < plan->needs.workspace_bytes) return CP_ERROR_WORKSPACE_SIZE;

    cp_arena whole = cp_arena_on(workspace->memory);
    uint8_t *between[2];
    for (int turn = 0; turn < 2; turn++) between[turn] = cp_take(&whole, plan->between[turn]);
    uint8_t unchanged[3 * 256];
    for (int i = 0; plan->between[0] && i < 3 * 256; i++) unchanged[i] = (uint8_t)i;
    const cp_spec plain_rgb = {.channels = 3, .source_channel = {0, 1, 2}, .element_bytes = 1, .table = unchanged};

    cp_image input = *image;
    int turn = 0;
    for (const cp_planned_pass *planned = plan->first; planned; planned = planned->next, turn ^= 1) {
        const cp_pass *pass = &planned->pass;
        cp_arena scratch = whole;
        cp_source source;
        cp_sink sink;
        cp_open_source(&source, &input, top, left, pass, set->loops);
        cp_open_sink(&sink, pass->is_last ? &plan->form : &plain_rgb, pass, set->loops, take_levels(pass, &scratch),
                     pass->is_last ? tensor : between[turn]);
        run_pass(planned, set->dots, &source, &sink, scratch);
        input = as_rgb_image(between[turn], pass);
        top = left = 0;
    }
    return CP_OK;
}

cp_status cp_run_plan(const cp_plan *plan, const cp_image *image, const cp_workspace *workspace, void *tensor,
                      size_t tensor_bytes) {
    if (!plan || !image) return CP_ERROR_NULL;
    if (image->size.height != plan->source.height || image->size.width != plan->source.width)
        return CP_ERROR_OTHER_SIZE;
    return cp_run_window(plan, image, 0, 0, workspace, tensor, tensor_bytes);
}
