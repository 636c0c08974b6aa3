/* Classes and boxes from a model's outputs. It mirrors predicting/postprocessing.py, in double precision. */
#include <math.h>
#include <string.h>

#include "cp_internal.h"
#include "cp_predict.h"

typedef struct {
    const cp_head *head;
    cp_outputs outputs;
    size_t rows;
} table;

static cp_status table_of(const cp_head *head, cp_outputs outputs, int wants_boxes, table *all) {
    if (!head || (outputs.count && (!outputs.scores || (head->has_boxes_apart && !outputs.boxes))))
        return CP_ERROR_NULL;
    if (!head->row_length || outputs.count % head->row_length || wants_boxes != (head->box_format != CP_BOXES_NONE))
        return CP_ERROR_OUTPUTS;
    *all = (table){head, outputs, outputs.count / head->row_length};
    int is_finite = 1;
    for (size_t i = 0; i < outputs.count; i++) is_finite &= isfinite(outputs.scores[i]) != 0;
    for (size_t i = 0; head->has_boxes_apart && i < 4 * all->rows; i++) is_finite &= isfinite(outputs.boxes[i]) != 0;
    return is_finite ? CP_OK : CP_ERROR_OUTPUTS;
}

static double number_at(const table *all, size_t row, size_t place) {
    const int is_transposed = all->head->has_rows_as_columns;
    return all->outputs.scores[is_transposed ? place * all->rows + row : row * all->head->row_length + place];
}

static double class_value(const table *all, size_t row, size_t number) {
    return number_at(all, row, all->head->first_score + number);
}

static size_t best_class(const table *all, size_t row) {
    size_t best = 0;
    for (size_t number = 1; number < all->head->class_count; number++)
        if (class_value(all, row, number) > class_value(all, row, best)) best = number;
    return best;
}

static double score_of(const table *all, size_t row, size_t number) {
    const cp_scoring scoring = all->head->scoring;
    const double value = class_value(all, row, number);
    if (scoring == CP_SCORES_SIGMOID) return (1 + tanh(value / 2)) / 2;
    if (scoring == CP_SCORES_TIMES_OBJECTNESS) return value * number_at(all, row, 4);
    if (scoring == CP_SCORES_AS_THEY_ARE || scoring == CP_SCORES_LISTED) return value;
    double sum = 0;
    for (size_t other = 0; other < all->head->class_count + (scoring == CP_SCORES_SOFTMAX_WITH_BACKGROUND); other++)
        sum += exp(class_value(all, row, other) - value);
    return 1 / sum;
}

static cp_object object_of(const cp_head *head, size_t row, double number, double score) {
    const int32_t whole = number >= 0 && number < INT32_MAX ? (int32_t)number : -1;
    const char *label = whole >= 0 && (size_t)whole < head->name_count ? head->names[whole] : NULL;
    return (cp_object){whole, label, score, {0, 0, 0, 0}, row};
}

cp_status cp_classify(const cp_head *head, cp_outputs outputs, cp_object *classes, size_t room, size_t *count) {
    table all;
    const cp_status status = classes && count ? table_of(head, outputs, 0, &all) : CP_ERROR_NULL;
    if (status || all.rows != 1) return status ? status : CP_ERROR_OUTPUTS;

    size_t found = 0; /* which stay sorted, by their raw values for now */
    for (size_t number = 0; number < head->class_count; number++) {
        const double value = class_value(&all, 0, number);
        size_t place = found < room ? found++ : room;
        for (; place && classes[place - 1].score < value; place--)
            if (place < room) classes[place] = classes[place - 1];
        if (place < room) classes[place] = object_of(head, 0, (double)number, value);
    }
    for (*count = 0; *count < found; ++*count) {
        cp_object *next = &classes[*count];
        next->score = score_of(&all, 0, (size_t)next->class_number);
        if (next->score <= head->score_threshold) break;
    }
    return CP_OK;
}

size_t cp_most_objects(const cp_head *head, size_t value_count) {
    if (!head || !head->row_length) return 0;
    return value_count / head->row_length * (head->scoring == CP_SCORES_SIGMOID ? head->class_count : 1);
}

static cp_box box_at(const table *all, size_t row) {
    double v[4];
    for (size_t i = 0; i < 4; i++)
        v[i] = all->head->has_boxes_apart ? all->outputs.boxes[4 * row + i] : number_at(all, row, i);
    if (all->head->box_format == CP_BOXES_CORNERS) return (cp_box){v[0], v[1], v[2], v[3]};
    return (cp_box){v[0] - v[2] / 2, v[1] - v[3] / 2, v[0] + v[2] / 2, v[1] + v[3] / 2};
}

static cp_status gather(const table *all, cp_object *objects, size_t room, size_t *count) {
    const cp_head *head = all->head;
    *count = 0;
    for (size_t row = 0; row < all->rows; row++) {
        const int takes_every_class = head->scoring == CP_SCORES_SIGMOID;
        const size_t first = takes_every_class ? 0 : best_class(all, row);
        for (size_t number = first; number < (takes_every_class ? head->class_count : first + 1); number++) {
            const double score = score_of(all, row, number);
            if (score <= head->score_threshold) continue;
            if (*count == room) return CP_ERROR_ROOM;
            const double listed = head->scoring == CP_SCORES_LISTED ? class_value(all, row, 1) : (double)number;
            objects[*count] = object_of(head, row, listed, score);
            objects[(*count)++].box = box_at(all, row);
        }
    }
    return CP_OK;
}

static double area(cp_box box) { return (box.x2 - box.x1) * (box.y2 - box.y1); }

static int suppresses(const cp_head *head, const cp_object *winner, const cp_object *other) {
    if (head->iou_threshold < 0 || (winner->class_number != other->class_number && !head->is_class_agnostic)) return 0;
    const cp_box a = winner->box, b = other->box;
    const double shared = fmax(fmin(a.x2, b.x2) - fmax(a.x1, b.x1), 0) * fmax(fmin(a.y2, b.y2) - fmax(a.y1, b.y1), 0);
    return shared / fmax(area(a) + area(b) - shared, 1e-12) > head->iou_threshold;
}

/* Brings the best to the front, and closes the gaps of those that it suppresses. qsort may allocate. */
static size_t survivors(const cp_head *head, cp_object *objects, size_t count) {
    size_t kept = 0;
    for (; kept < count && (kept < head->max_detections || !head->max_detections); kept++) {
        size_t best = kept;
        for (size_t i = kept + 1; i < count; i++)
            if (objects[i].score > objects[best].score) best = i;
        const cp_object winner = objects[best];
        memmove(objects + kept + 1, objects + kept, (best - kept) * sizeof *objects);
        objects[kept] = winner;

        size_t left = kept + 1;
        for (size_t i = kept + 1; i < count; i++)
            if (!suppresses(head, &winner, &objects[i])) objects[left++] = objects[i];
        count = left;
    }
    return kept;
}

cp_status cp_detect(const cp_spec *spec, const cp_head *head, cp_size source, cp_outputs outputs, cp_object *objects,
                    size_t room, size_t *count) {
    table all;
    cp_size input;
    cp_box whole; /* what a share of 1 spans */
    size_t found = 0;
    cp_status status = count && (objects || !room) ? table_of(head, outputs, 1, &all) : CP_ERROR_NULL;
    if (!status) status = cp_image_box(spec, source, &input, &whole);
    if (!status) status = gather(&all, objects, room, &found);
    if (status) return status;

    *count = survivors(head, objects, found);
    if (head->box_unit == CP_UNIT_PIXELS) whole = (cp_box){0, 0, 1, 1};
    if (head->box_unit == CP_UNIT_SHARES_OF_INPUT) whole = (cp_box){0, 0, input.width, input.height};
    const double width = whole.x2 - whole.x1, height = whole.y2 - whole.y1;
    for (cp_object *each = objects; !status && each < objects + *count; each++) {
        const cp_box box = each->box;
        each->box = (cp_box){whole.x1 + box.x1 * width, whole.y1 + box.y1 * height, whole.x1 + box.x2 * width,
                             whole.y1 + box.y2 * height};
        status = cp_boxes_to_source(spec, source, &each->box, 1, head->clips_boxes);
    }
    return status;
}
