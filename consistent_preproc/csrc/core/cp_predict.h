/* From a model's outputs to its classes or boxes, as the Python Predictor reads them. Nothing here allocates.
 * A kit describes its model's outputs in preproc_spec_head. */
#ifndef CP_PREDICT_H
#define CP_PREDICT_H

#include "consistent_preproc.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How the numbers of a row become the probabilities of its classes. */
typedef enum {
    CP_SCORES_AS_THEY_ARE,
    CP_SCORES_SIGMOID, /* every class counts, and not just the best */
    CP_SCORES_SOFTMAX,
    CP_SCORES_SOFTMAX_WITH_BACKGROUND, /* one more logit, for "no object", follows the classes */
    CP_SCORES_TIMES_OBJECTNESS,        /* which is the number after the box */
    CP_SCORES_LISTED                   /* one score, and then its class */
} cp_scoring;

typedef enum { CP_BOXES_NONE, CP_BOXES_CORNERS, CP_BOXES_CENTER_AND_SIZE } cp_box_format;
typedef enum { CP_UNIT_PIXELS, CP_UNIT_SHARES_OF_INPUT, CP_UNIT_SHARES_OF_IMAGE } cp_box_unit;

/* For another threshold, copy a kit's head and change the field. */
typedef struct {
    cp_scoring scoring;
    cp_box_format box_format;
    cp_box_unit box_unit;
    int has_boxes_apart;     /* they are an output of their own, and not the start of each row */
    int has_rows_as_columns; /* the output is transposed, as an Ultralytics head is */
    size_t row_length, first_score, class_count;
    double score_threshold; /* under 0 keeps every class */
    double iou_threshold;   /* under 0 for a model that needs no NMS */
    size_t max_detections;  /* 0 for no limit */
    int is_class_agnostic, clips_boxes;
    const char *const *names; /* in UTF-8 */
    size_t name_count;
} cp_head;

/* The float32 outputs for one image, as the bundle's own model gives them. */
typedef struct {
    const float *scores; /* the only output of a classifier or a YOLO, or a DETR's logits */
    size_t count;        /* of its values */
    const float *boxes;  /* a DETR's, or else NULL */
} cp_outputs;

typedef struct {
    int32_t class_number;
    const char *label; /* NULL if the bundle has no name for it */
    double score;
    cp_box box; /* in the frame's pixels */
    size_t row; /* in the output, which may have its keypoints or mask coefficients too */
} cp_object;

/* A classifier's best classes, best first: as many as `room` holds. `*count` becomes their number. */
cp_status cp_classify(const cp_head *head, cp_outputs outputs, cp_object *classes, size_t room, size_t *count);

/* The room that cp_detect never runs out of, for an output of this many values. */
size_t cp_most_objects(const cp_head *head, size_t value_count);

/* A detector's objects in a frame of the size `source`, best first and after NMS. `*count` becomes their number.
 * `objects` must have room for every box over the threshold, before NMS. */
cp_status cp_detect(const cp_spec *spec, const cp_head *head, cp_size source, cp_outputs outputs, cp_object *objects,
                    size_t room, size_t *count);

#ifdef __cplusplus
}
#endif

#endif
