/* A model's other inputs, from the geometry. */
#include "cp_other_inputs.h"

#include <string.h>

#include "cp_internal.h"

/* The tensor's size, and on each axis the pixels from `first` up to `last` that show the image. */
typedef struct {
    cp_size size;
    int32_t first[2], last[2];
} shown_part;

static cp_status shown_part_of(const cp_spec *spec, cp_size source, shown_part *shown) {
    cp_box box;
    cp_size size;
    const cp_status status = cp_image_box(spec, source, &size, &box);
    if (!status)
        *shown = (shown_part){size,
                              {(int32_t)(box.y1 + 0.5), (int32_t)(box.x1 + 0.5)},
                              {(int32_t)(box.y2 + 0.5), (int32_t)(box.x2 + 0.5)}};
    return status;
}

static size_t element_bytes(cp_input_type type) {
    return type == CP_TYPE_INT64 ? 8 : type == CP_TYPE_FLOAT32 || type == CP_TYPE_INT32 ? 4 : 1;
}

static size_t count_of(const cp_input *input, const shown_part *shown) {
    if (input->kind == CP_INPUT_MASK) return (size_t)shown->size.height * (size_t)shown->size.width;
    return input->kind == CP_INPUT_CONSTANT ? input->count : 2;
}

static double value_at(size_t index, const cp_input *input, cp_size source, const shown_part *shown) {
    const cp_input_kind kind = input->kind;
    if (kind == CP_INPUT_CONSTANT) return input->values[index];
    if (kind == CP_INPUT_MASK) {
        const int32_t y = (int32_t)(index / (size_t)shown->size.width),
                      x = (int32_t)(index % (size_t)shown->size.width);
        return y >= shown->first[0] && y < shown->last[0] && x >= shown->first[1] && x < shown->last[1];
    }
    const cp_size size = kind == CP_INPUT_SOURCE_SIZE || kind == CP_INPUT_SOURCE_SIZE_WH ? source : shown->size;
    const size_t height_at = kind == CP_INPUT_SOURCE_SIZE_WH || kind == CP_INPUT_INPUT_SIZE_WH;
    return index == height_at ? size.height : size.width;
}

static void store(double value, cp_input_type type, uint8_t *place) {
    if (type == CP_TYPE_FLOAT32)
        memcpy(place, &(float){(float)value}, sizeof(float));
    else if (type == CP_TYPE_INT64)
        memcpy(place, &(int64_t){(int64_t)value}, sizeof(int64_t));
    else if (type == CP_TYPE_INT32)
        memcpy(place, &(int32_t){(int32_t)value}, sizeof(int32_t));
    else
        *place = (uint8_t)(int64_t)value;
}

cp_status cp_measure_input(const cp_spec *spec, const cp_input *input, cp_size source, size_t *bytes) {
    shown_part shown;
    const cp_status status = input && bytes ? shown_part_of(spec, source, &shown) : CP_ERROR_NULL;
    if (!status) *bytes = count_of(input, &shown) * element_bytes(input->type);
    return status;
}

cp_status cp_fill_input(const cp_spec *spec, const cp_input *input, cp_size source, void *values, size_t bytes) {
    shown_part shown;
    const cp_status status = input && values ? shown_part_of(spec, source, &shown) : CP_ERROR_NULL;
    if (status) return status;
    const size_t count = count_of(input, &shown), step = element_bytes(input->type);
    if (bytes / step < count) return CP_ERROR_TENSOR_SIZE;
    for (size_t i = 0; i < count; i++)
        store(value_at(i, input, source, &shown), input->type, (uint8_t *)values + i * step);
    return CP_OK;
}
