/* Arithmetic in place of the table, which a vector can't look up quickly.
 *
 * The spec's operations only suggest the arithmetic. The very loop that would write the tensor is first run on all 256
 * levels, and unless each has the table's bytes, the table stays.
 */
#include <string.h>

#include "cp_internal.h"

/* (level * first - mean) * second */
typedef struct {
    double first, mean, second;
} formula;

/* Operations in any other order give a formula that fails its proof. */
static formula formula_of(const cp_floats *floats, int32_t channel) {
    formula f = {1, 0, 1};
    double *factor = &f.first;
    for (int32_t i = 0; i < floats->operation_count && i < 3; i++) {
        const double by = floats->operations[i].by[channel];
        if (floats->operations[i].name == CP_OPERATOR_SUBTRACT) {
            f.mean = by;
            factor = &f.second;
        } else {
            *factor *= floats->operations[i].name == CP_OPERATOR_DIVIDE ? 1 / by : by;
        }
    }
    return f;
}

/* Quantising rounds so coarsely that one multiply-add nearly always serves. int8 is computed as uint8, and flipped. */
static formula quantized(formula f, const cp_floats *floats) {
    const double step = f.second / floats->scale, zero = floats->zero_point + 128.0 * (floats->dtype == CP_DTYPE_INT8);
    return (formula){f.first * step, f.mean * step - zero, 1};
}

static void set_factor(cp_factor *factor, size_t i, double value) {
    factor->high[i] = (float)value;
    factor->low[i] = (float)(value - factor->high[i]);
}

/* For samples whose formulas take turns, or with a `count` of 1 are all the same. */
static void fill_scaling(const cp_spec *form, const formula *formulas, size_t count, cp_scaling *scaling) {
    scaling->element_bytes = form->element_bytes;
    scaling->flip = form->floats.dtype == CP_DTYPE_INT8 ? 0x80 : 0;
    for (size_t i = 0; i < sizeof scaling->mean / sizeof(float); i++) {
        const formula *f = &formulas[i % count];
        set_factor(&scaling->first, i, f->first);
        set_factor(&scaling->second, i, f->second);
        scaling->mean[i] = (float)f->mean;
    }
}

int cp_find_scalings(const cp_spec *form, const cp_loops *loops, cp_scaling scalings[3]) {
    if (!loops->scale) return 0;
    formula formulas[3];
    int has_second = 0, is_over_255 = 1;
    for (int32_t c = 0; c < form->channels; c++) {
        formulas[c] = formula_of(&form->floats, c);
        if (form->element_bytes == 1) formulas[c] = quantized(formulas[c], &form->floats);
        has_second |= formulas[c].mean != 0 || formulas[c].second != 1;
        is_over_255 &= formulas[c].first == 1.0 / 255;
    }
    uint8_t levels[256], values[256 * sizeof(float)];
    const size_t bytes = 256 * (size_t)form->element_bytes;
    for (int level = 0; level < 256; level++) levels[level] = (uint8_t)level;
    for (int32_t c = 0; c < form->channels; c++) {
        scalings[c].has_second = has_second;
        scalings[c].is_over_255 = is_over_255;
        fill_scaling(form, &formulas[c], 1, &scalings[c]);
        loops->scale(levels, 256, &scalings[c], values);
        if (memcmp(values, (const uint8_t *)form->table + (size_t)c * bytes, bytes)) return 0;
    }
    if (!form->planar) fill_scaling(form, formulas, (size_t)form->channels, &scalings[0]);
    return 1;
}
