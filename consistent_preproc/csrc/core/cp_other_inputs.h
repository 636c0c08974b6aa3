/* What a model takes beside the image. A kit lists its model's in preproc_spec_inputs. */
#ifndef CP_OTHER_INPUTS_H
#define CP_OTHER_INPUTS_H

#include "consistent_preproc.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A mask is 1 where the tensor shows the image, and 0 in its padding. A size is height and width, or with _WH the
 * other way round. */
typedef enum {
    CP_INPUT_CONSTANT,
    CP_INPUT_MASK,
    CP_INPUT_SOURCE_SIZE,
    CP_INPUT_INPUT_SIZE,
    CP_INPUT_SOURCE_SIZE_WH,
    CP_INPUT_INPUT_SIZE_WH
} cp_input_kind;

typedef enum { CP_TYPE_FLOAT32, CP_TYPE_INT64, CP_TYPE_INT32, CP_TYPE_UINT8, CP_TYPE_BOOL } cp_input_type;

typedef struct {
    const char *name; /* in the model's file */
    cp_input_kind kind;
    cp_input_type type;
    size_t count; /* of a constant's values */
    const double *values;
} cp_input;

/* The bytes that the input takes for one image, or one crop, of this size. */
cp_status cp_measure_input(const cp_spec *spec, const cp_input *input, cp_size source, size_t *bytes);

/* Writes its values for that size. `bytes` is the room at `values`. On an error nothing is written. */
cp_status cp_fill_input(const cp_spec *spec, const cp_input *input, cp_size source, void *values, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
