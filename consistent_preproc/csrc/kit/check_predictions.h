/* A part of verify_golden.c: what this build reads from the recorded outputs, against the recorded predictions. */

static int is_same_object(const cp_object *was, const cp_object *now) {
    const cp_box a = was->box, b = now->box;
    const double move = fabs(a.x1 - b.x1) + fabs(a.y1 - b.y1) + fabs(a.x2 - b.x2) + fabs(a.y2 - b.y2);
    return was->class_number == now->class_number && fabs(was->score - now->score) < 1e-9 && move < 1e-6;
}

/* Objects whose scores tie may change places. */
static int has_partner(const cp_object *was, const cp_object *found, size_t count, size_t place) {
    for (size_t i = 0; i < count; i++)
        if (is_same_object(was, &found[i]) && fabs(found[i].score - found[place].score) < 1e-9) return 1;
    return 0;
}

static int gives_the_prediction(const char *folder, const golden_prediction *known) {
    enum { BEST_CLASSES = 5 };
    cp_head head = preproc_spec_head;
    if (known->threshold != GOLDEN_THRESHOLD) head.score_threshold = known->threshold;
    float *scores = (void *)read_file(folder, &known->scores);
    float *boxes = known->boxes.name ? (void *)read_file(folder, &known->boxes) : NULL;
    const cp_outputs outputs = {scores, known->scores.bytes / sizeof(float), boxes};
    const size_t room = head.box_format ? cp_most_objects(&head, outputs.count) : BEST_CLASSES;
    cp_object *found = allocate(room * sizeof *found);
    size_t count = 0;
    const cp_status status = head.box_format
                                 ? cp_detect(&preproc_spec, &head, known->source, outputs, found, room, &count)
                                 : cp_classify(&head, outputs, found, room, &count);
    int is_right = !status && count == known->count;
    for (size_t i = 0; is_right && i < count; i++) is_right = has_partner(&known->objects[i], found, count, i);
    if (!is_right)
        printf("  %s: %s\n", known->scores.name, status ? cp_status_message(status) : "the prediction differs");
    free(scores);
    free(boxes);
    free(found);
    return is_right;
}

static int predictions_pass(const char *folder) {
    const int count = sizeof golden_predictions_of_head / sizeof golden_predictions_of_head[0];
    int right = 0;
    for (int i = 0; i < count; i++) right += gives_the_prediction(folder, &golden_predictions_of_head[i]);
    printf("%-7s %d of %d predictions as recorded\n", preproc_spec_head.box_format ? "boxes" : "classes", right, count);
    return right == count;
}
