/* Pixels through the table into the tensor. Elements are only copied, but for those of a float resize. */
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

static void pad_beside(const cp_sink *sink, int32_t y) {
    const cp_axis *columns = &sink->pass->axis[1];
    const int32_t end = columns->before + columns->kept;
    if (!sink->pass->is_padded || sink->pass->border) return;
    pad(sink, y, 0, (size_t)columns->before);
    pad(sink, y, end, (size_t)(columns->output - end));
}

cp_sink cp_open_sink(const cp_spec *form, const cp_pass *pass, const cp_loops *loops, void *tensor) {
    const int has_bytes = form->element_bytes == 1 && form->channels == 3 && !form->planar;
    uint8_t changes = 0;
    for (int i = 0; has_bytes && i < 3 * 256; i++) changes |= ((const uint8_t *)form->table)[i] ^ (uint8_t)i;
    return (cp_sink){form, pass, loops, tensor, has_bytes && !changes};
}

void cp_write_row(const cp_sink *sink, int32_t y, const uint8_t *row, const cp_pixel *pixel) {
    const cp_spec *form = sink->form;
    const cp_axis *columns = &sink->pass->axis[1];
    const size_t count = (size_t)columns->kept, level_step = (size_t)pixel->bytes;
    y += sink->pass->axis[0].before;
    const int is_copied = sink->keeps_bytes && pixel->bytes == 4;
    if (is_copied) {
        const int32_t *order = form->source_channel;
        const cp_pixel picked = {4, 3, {pixel->offset[order[0]], pixel->offset[order[1]], pixel->offset[order[2]]}};
        sink->loops->pack(row, &picked, count, element_at(sink, 0, y, columns->before));
    }
    for (int32_t c = 0; !is_copied && c < form->channels; c++) {
        const uint8_t *table = table_of(form, c), *levels = row + pixel->offset[form->source_channel[c]];
        uint8_t *out = element_at(sink, c, y, columns->before);
        switch (form->element_bytes) {
        case 1: look_up(1, table, levels, level_step, out, step_of(form), count); break;
        case 2: look_up(2, table, levels, level_step, out, step_of(form), count); break;
        default: look_up(4, table, levels, level_step, out, step_of(form), count);
        }
    }
    pad_beside(sink, y);
}

void cp_write_float_row(const cp_sink *sink, int32_t y, const float *row) {
    const cp_floats *floats = &sink->form->floats;
    const size_t count = (size_t)sink->pass->axis[1].kept, step = step_of(sink->form);
    y += sink->pass->axis[0].before;
    for (int32_t c = 0; c < sink->form->channels; c++) {
        uint8_t *restrict out = element_at(sink, c, y, sink->pass->axis[1].before);
        const float *values = row + c;
        switch ((cp_dtype)floats->dtype) {
        case CP_DTYPE_FLOAT32:
            for (size_t x = 0; x < count; x++) memcpy(out + x * step, values + 4 * x, sizeof(float));
            break;
        case CP_DTYPE_FLOAT16:
            for (size_t x = 0; x < count; x++) {
                const uint16_t half = cp_as_float16(values[4 * x]);
                memcpy(out + x * step, &half, sizeof half);
            }
            break;
        case CP_DTYPE_UINT8:
            for (size_t x = 0; x < count; x++) out[x * step] = cp_quantized(floats, values[4 * x], 0);
            break;
        case CP_DTYPE_INT8:
            for (size_t x = 0; x < count; x++) out[x * step] = cp_quantized(floats, values[4 * x], -128);
            break;
        case CP_DTYPE_COUNT: break; /* cp_check_spec refuses it */
        }
    }
    pad_beside(sink, y);
}

/* Copies from what is in the tensor already: first along the image's rows, and then whole rows. */
static void write_border(const cp_sink *sink) {
    const cp_spec *form = sink->form;
    const cp_axis *rows = &sink->pass->axis[0], *columns = &sink->pass->axis[1];
    const cp_border border = (cp_border)sink->pass->border;
    for (int32_t c = 0; c < (form->planar ? form->channels : 1); c++) {
        for (int32_t x = 0; x < columns->output; x++) {
            const int32_t shown = cp_shown_at(border, columns, x);
            for (int32_t y = rows->before; shown != x && y < rows->before + rows->kept; y++)
                memcpy(element_at(sink, c, y, x), element_at(sink, c, y, shown), step_of(form));
        }
        for (int32_t y = 0; y < rows->output; y++) {
            const int32_t shown = cp_shown_at(border, rows, y);
            if (shown != y)
                memcpy(element_at(sink, c, y, 0), element_at(sink, c, shown, 0),
                       step_of(form) * (size_t)columns->output);
        }
    }
}

void cp_finish_padding(const cp_sink *sink) {
    const cp_axis *rows = &sink->pass->axis[0];
    const size_t width = (size_t)sink->pass->axis[1].output;
    if (sink->pass->border) {
        write_border(sink);
        return;
    }
    pad(sink, 0, 0, (size_t)rows->before * width);
    pad(sink, rows->before + rows->kept, 0, (size_t)(rows->output - rows->before - rows->kept) * width);
}
