/* Pixels through the table into the tensor. Elements are only copied, so their type doesn't matter. */
#include <string.h>

#include "cp_internal.h"

/* With `size` a constant at the call, each memcpy becomes one move that needs no alignment. */
static inline void look_up(size_t size, const uint8_t *restrict table, const uint8_t *restrict levels,
                           size_t level_step, uint8_t *restrict out, size_t out_step, size_t count) {
    size_t x = 0;
    for (; level_step == 1 && out_step == size && x + 8 <= count; x += 8) {
        uint8_t values[8 * 4];
        for (size_t k = 0; k < 8; k++) memcpy(values + k * size, table + levels[x + k] * size, size);
        memcpy(out + x * size, values, 8 * size);
    }
    for (; x < count; x++) memcpy(out + x * out_step, table + levels[x * level_step] * size, size);
}

static inline void repeat(size_t size, const uint8_t *restrict value, uint8_t *restrict out, size_t step,
                          size_t count) {
    if (step == size)
        for (size_t x = 0; x < count; x++) memcpy(out + x * size, value, size);
    else
        for (size_t x = 0; x < count; x++) memcpy(out + x * step, value, size);
}

static size_t step_of(const cp_spec *form) {
    return (size_t)(form->element_bytes * (form->planar ? 1 : form->channels));
}

static const uint8_t *table_of(const cp_spec *form, int32_t channel) {
    return (const uint8_t *)form->table + channel * 256 * form->element_bytes;
}

static uint8_t *element_at(const cp_sink *sink, int32_t channel, int32_t y, int32_t x) {
    const size_t height = (size_t)sink->pass->axis[0].output, width = (size_t)sink->pass->axis[1].output;
    const size_t channel_step = (size_t)sink->form->element_bytes * (sink->form->planar ? height * width : 1);
    return sink->tensor + (size_t)channel * channel_step + ((size_t)y * width + (size_t)x) * step_of(sink->form);
}

/* `count` pixels from (y, x) on, which may run on into the rows below. */
static void pad(const cp_sink *sink, int32_t y, int32_t x, size_t count) {
    const cp_spec *form = sink->form;
    const cp_pass *pass = sink->pass;
    for (int32_t c = 0; count && c < form->channels; c++) {
        const uint8_t *value = pass->fills_tensor
                                   ? form->tensor_fill
                                   : table_of(form, c) + pass->fill[form->source_channel[c]] * form->element_bytes;
        uint8_t *out = element_at(sink, c, y, x);
        switch (form->element_bytes) {
        case 1: repeat(1, value, out, step_of(form), count); break;
        case 2: repeat(2, value, out, step_of(form), count); break;
        default: repeat(4, value, out, step_of(form), count);
        }
    }
}

void cp_write_row(const cp_sink *sink, int32_t y, const uint8_t *row, const cp_pixel *pixel) {
    const cp_spec *form = sink->form;
    const cp_axis *columns = &sink->pass->axis[1];
    const size_t count = (size_t)columns->kept, level_step = (size_t)pixel->bytes;
    y += sink->pass->axis[0].before;
    if (sink->pass->is_padded) pad(sink, y, 0, (size_t)columns->before);
    for (int32_t c = 0; c < form->channels; c++) {
        const uint8_t *table = table_of(form, c), *levels = row + pixel->offset[form->source_channel[c]];
        uint8_t *out = element_at(sink, c, y, columns->before);
        switch (form->element_bytes) {
        case 1: look_up(1, table, levels, level_step, out, step_of(form), count); break;
        case 2: look_up(2, table, levels, level_step, out, step_of(form), count); break;
        default: look_up(4, table, levels, level_step, out, step_of(form), count);
        }
    }
    const int32_t end = columns->before + columns->kept;
    if (sink->pass->is_padded) pad(sink, y, end, (size_t)(columns->output - end));
}

void cp_write_padding_rows(const cp_sink *sink) {
    const cp_axis *rows = &sink->pass->axis[0];
    const size_t width = (size_t)sink->pass->axis[1].output;
    pad(sink, 0, 0, (size_t)rows->before * width);
    pad(sink, rows->before + rows->kept, 0, (size_t)(rows->output - rows->before - rows->kept) * width);
}
