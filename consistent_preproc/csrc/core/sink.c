/* Rows of pixels into the tensor, in its layout and with its padding. */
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

static int32_t planes_of(const cp_spec *form) { return form->planar ? form->channels : 1; }

/* `count` pixels from (y, x) on, which may run on into the rows below. */
static void pad(const cp_sink *sink, int32_t y, int32_t x, size_t count) {
    for (int32_t plane = 0; count && plane < planes_of(sink->form); plane++) {
        uint8_t pattern[CP_PATTERN], *out = element_at(sink, plane, y, x); /* a copy, which can stay in registers */
        size_t bytes = count * step_of(sink->form);
        memcpy(pattern, sink->padding[plane], CP_PATTERN);
        for (; bytes >= CP_PATTERN; bytes -= CP_PATTERN, out += CP_PATTERN) {
            CP_PREFETCH(out, CP_AHEAD), CP_PREFETCH(out, CP_AHEAD + CP_PATTERN / 2);
            memcpy(out, pattern, CP_PATTERN);
        }
        memcpy(out, sink->padding[plane], bytes);
    }
}

static void pad_beside(const cp_sink *sink, int32_t y) {
    const cp_axis *columns = &sink->pass->axis[1];
    const int32_t end = columns->before + columns->kept;
    if (!sink->pass->is_padded || sink->pass->border) return;
    pad(sink, y, 0, (size_t)columns->before);
    pad(sink, y, end, (size_t)(columns->output - end));
}

static void fill_patterns(cp_sink *sink) {
    const cp_spec *form = sink->form;
    const size_t size = (size_t)form->element_bytes;
    for (int32_t c = 0; c < form->channels; c++) {
        const uint8_t *value = sink->pass->fills_tensor
                                   ? form->tensor_fill
                                   : table_of(form, c) + sink->pass->fill[form->source_channel[c]] * size;
        uint8_t *pattern = form->planar ? sink->padding[c] : sink->padding[0] + (size_t)c * size;
        for (size_t at = 0; at < CP_PATTERN; at += step_of(form)) memcpy(pattern + at, value, size);
    }
}

/* Whether the table only xors each level with its first entry: uint8 as it is, or int8 with a zero point of -128. */
static int only_flips(const cp_spec *form) {
    const uint8_t *table = form->table;
    uint8_t changes = 0;
    if (form->element_bytes != 1) return 0;
    for (int32_t i = 0; i < form->channels * 256; i++) changes |= table[i] ^ table[0] ^ (uint8_t)i;
    return !changes;
}

void cp_open_sink(cp_sink *sink, const cp_spec *form, const cp_pass *pass, const cp_loops *loops, uint8_t *levels,
                  void *tensor) {
    sink->form = form, sink->pass = pass, sink->loops = loops, sink->levels = levels, sink->tensor = tensor;
    sink->flip = *(const uint8_t *)form->table;
    sink->writing = CP_BY_TABLE;
    if (only_flips(form))
        sink->writing = CP_BY_COPYING;
    else if (pass->axis[1].kept >= CP_SCALED && cp_find_scalings(form, loops, sink->scalings))
        sink->writing = CP_BY_SCALING;
    if (pass->is_padded) fill_patterns(sink);
}

/* The pixel with the tensor's channels, in their order. */
static cp_pixel in_order_of(const cp_spec *form, const cp_pixel *pixel) {
    cp_pixel ordered = {pixel->bytes, form->channels, {0, 0, 0}};
    for (int32_t c = 0; c < form->channels; c++) ordered.offset[c] = pixel->offset[form->source_channel[c]];
    return ordered;
}

/* Whether such pixels are in the tensor's layout already. */
static int is_laid_out(const cp_spec *form, const cp_pixel *ordered) {
    if (form->planar || form->channels == 1) return ordered->bytes == 1;
    return ordered->bytes == 3 && ordered->offset[0] == 0 && ordered->offset[1] == 1 && ordered->offset[2] == 2;
}

static uint8_t *row_start(const cp_sink *sink, int32_t channel, int32_t y) {
    return element_at(sink, channel, sink->pass->axis[0].before + y, sink->pass->axis[1].before);
}

/* Whether a row is in the tensor byte for byte as it comes, in one piece. */
static int is_kept(const cp_sink *sink, const cp_pixel *ordered) {
    return sink->writing == CP_BY_COPYING && !sink->flip && planes_of(sink->form) == 1 && !ordered->offset[0] &&
           is_laid_out(sink->form, ordered);
}

uint8_t *cp_place_for_row(const cp_sink *sink, int32_t y, const cp_pixel *pixel, uint8_t *buffer) {
    const cp_pixel ordered = in_order_of(sink->form, pixel);
    return is_kept(sink, &ordered) ? row_start(sink, 0, y) : buffer;
}

static void lay_out(const cp_sink *sink, const uint8_t *row, const cp_pixel *pixel, uint8_t flip, uint8_t *out,
                    size_t pitch) {
    const size_t count = (size_t)sink->pass->axis[1].kept;
    if (sink->form->planar || sink->form->channels == 1)
        sink->loops->split(row, pixel, count, flip, out, pitch);
    else
        sink->loops->pack(row, pixel, count, flip, out);
}

static void copy_row(const cp_sink *sink, int32_t y, const uint8_t *row, const cp_pixel *pixel) {
    const cp_axis *rows = &sink->pass->axis[0], *columns = &sink->pass->axis[1];
    uint8_t *out = row_start(sink, 0, y);
    if (!is_kept(sink, pixel))
        lay_out(sink, row, pixel, sink->flip, out, (size_t)rows->output * (size_t)columns->output);
    else if (row != out)
        memcpy(out, row, (size_t)columns->kept * (size_t)pixel->bytes);
}

static void scale_row(const cp_sink *sink, int32_t y, const uint8_t *row, const cp_pixel *pixel) {
    const cp_spec *form = sink->form;
    const size_t count = (size_t)sink->pass->axis[1].kept,
                 samples = form->planar ? count : count * (size_t)form->channels;
    const int is_ready = is_laid_out(form, pixel);
    if (!is_ready) lay_out(sink, row, pixel, 0, sink->levels, count);
    for (int32_t plane = 0; plane < planes_of(form); plane++)
        sink->loops->scale(is_ready ? row + pixel->offset[plane] : sink->levels + (size_t)plane * count, samples,
                           &sink->scalings[plane], row_start(sink, plane, y));
}

static void look_up_row(const cp_sink *sink, int32_t y, const uint8_t *row, const cp_pixel *pixel) {
    const cp_spec *form = sink->form;
    const size_t count = (size_t)sink->pass->axis[1].kept, level_step = (size_t)pixel->bytes;
    for (int32_t c = 0; c < form->channels; c++) {
        const uint8_t *table = table_of(form, c), *levels = row + pixel->offset[c];
        uint8_t *out = row_start(sink, c, y);
        switch (form->element_bytes) {
        case 1: look_up(1, table, levels, level_step, out, step_of(form), count); break;
        case 2: look_up(2, table, levels, level_step, out, step_of(form), count); break;
        default: look_up(4, table, levels, level_step, out, step_of(form), count);
        }
    }
}

void cp_write_row(const cp_sink *sink, int32_t y, const uint8_t *row, const cp_pixel *pixel) {
    const cp_pixel ordered = in_order_of(sink->form, pixel);
    switch (sink->writing) {
    case CP_BY_COPYING: copy_row(sink, y, row, &ordered); break;
    case CP_BY_SCALING: scale_row(sink, y, row, &ordered); break;
    case CP_BY_TABLE: look_up_row(sink, y, row, &ordered); break;
    }
    pad_beside(sink, sink->pass->axis[0].before + y);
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
    for (int32_t c = 0; c < planes_of(form); c++) {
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
