/* A part of verify_golden.c: a model's outputs against the recorded ones.
 *
 * Outputs that are *close* hold to the rules of fp32, beyond the rounding of the model's own precision. Those past the
 * *limit* of that precision differ. At fp32 the two are one. Between them, only the parity check can judge.
 */

/* How the channels of a row become the probabilities of its classes. */
typedef enum {
    NO_PREDICTIONS,
    CLASS_NUMBERS,
    PROBABILITIES,
    SIGMOID,
    SOFTMAX,
    SOFTMAX_WITH_BACKGROUND, /* whose last class is "no object" */
    TIMES_OBJECTNESS,        /* which is channel 4 */
    LISTED                   /* one score, in a list of boxes whose order and length may change */
} golden_scoring;

/* For the channels that hold one kind of number, such as all scores. */
typedef struct {
    const char *name;
    int power;                /* of the mean that gives the typical error */
    double rounding, typical; /* that mean is of the errors beyond the rounding */
    double close, limit;      /* for any one error */
} golden_tolerance;

typedef struct {
    const char *name;
    int is_listed; /* it has a row for each box of the list */
    size_t tolerance_count;
    const int *tolerances; /* places in golden_tolerances: one for all channels, or one for each */
} golden_port;

typedef struct {
    golden_file values;            /* as float32 */
    size_t channels, channel_step; /* the values of one channel lie in runs of `channel_step` */
} golden_output;

typedef struct {
    golden_scoring scoring;
    const char *unit;
    int output;
    size_t first_channel, classes;
    double threshold, near_tie, logit_tie, may_change;
} golden_predictions;

typedef struct {
    size_t rank;
    int64_t sides[8];
} golden_shape;

enum { MOST_OUTPUTS = 32 };
typedef struct {
    const char *name;
    const golden_case *probe; /* whose tensor this build computes. One of your images has `tensor` instead */
    golden_file tensor;
    cp_size source;
    golden_shape shapes[1 + PREPROC_INPUT_COUNT]; /* of the image and of the other inputs */
    double room; /* a factor on the tolerances, since a probe can drive a model to magnify its own rounding */
    golden_output outputs[MOST_OUTPUTS];
} golden_run;

#include "golden_model.h"

enum { OUTPUT_COUNT = sizeof golden_ports / sizeof golden_ports[0] };
enum { TOLERANCE_COUNT = sizeof golden_tolerances / sizeof golden_tolerances[0] };

typedef struct {
    float *at;
    size_t count;
} values;

typedef struct {
    size_t predictions, changed, near_ties, not_close;
    struct {
        double powers, count;
    } errors[TOLERANCE_COUNT];
} agreement;

typedef enum { CLOSE, WITHIN_LIMIT, PAST_LIMIT } nearness;

static int tolerance_at(const golden_run *run, int output, size_t index) {
    const golden_port *port = &golden_ports[output];
    return port->tolerances[index / run->outputs[output].channel_step % port->tolerance_count];
}

static nearness nearness_of(const golden_run *run, int tolerance, float was, float now) {
    const double error = fabs((double)now - was) / run->room;
    if (!isfinite(now) || error > golden_tolerances[tolerance].limit) return PAST_LIMIT;
    return error > golden_tolerances[tolerance].close ? WITHIN_LIMIT : CLOSE;
}

/* Says what is wrong, if anything is. The rows of a list are left to `compare_lists`. */
static int is_in_tolerance(const golden_run *run, int output, values was, values now, agreement *sum) {
    const golden_port *port = &golden_ports[output];
    if (!port->is_listed && was.count != now.count) {
        printf("  %s: %s has %zu values, not %zu\n", run->name, port->name, now.count, was.count);
        return 0;
    }
    size_t off = 0;
    for (size_t i = 0; i < now.count; i++) {
        if (port->is_listed) {
            off += !isfinite(now.at[i]);
            continue;
        }
        const int place = tolerance_at(run, output, i);
        const nearness own = nearness_of(run, place, was.at[i], now.at[i]);
        const double excess = fmax(fabs((double)now.at[i] - was.at[i]) - golden_tolerances[place].rounding, 0);
        off += own == PAST_LIMIT;
        sum->not_close += own != CLOSE;
        sum->errors[place].powers += golden_tolerances[place].power == 2 ? excess * excess : excess;
        sum->errors[place].count++;
    }
    if (off) printf("  %s: %zu of %zu values of %s are out of tolerance\n", run->name, off, now.count, port->name);
    return !off;
}

/* The name of the first part whose error over all cases is more than fp32's typical one, or NULL. */
static const char *part_off_on_average(const agreement *sum) {
    for (int place = 0; place < TOLERANCE_COUNT; place++) {
        const golden_tolerance *tolerance = &golden_tolerances[place];
        const double mean = sum->errors[place].powers / fmax(sum->errors[place].count, 1);
        if ((tolerance->power == 2 ? sqrt(mean) : mean) > tolerance->typical) return tolerance->name;
    }
    return NULL;
}

static double channel_of(const golden_output *layout, values all, size_t row, size_t channel) {
    const size_t step = layout->channel_step;
    return all.at[(row / step * layout->channels + channel) * step + row % step];
}

static double probability(const golden_output *layout, values all, size_t row, size_t label) {
    const golden_predictions *p = &golden_scores;
    const double value = channel_of(layout, all, row, p->first_channel + label);
    if (p->scoring == SIGMOID) return 1 / (1 + exp(-value));
    if (p->scoring == TIMES_OBJECTNESS) return value * channel_of(layout, all, row, 4);
    if (p->scoring != SOFTMAX && p->scoring != SOFTMAX_WITH_BACKGROUND) return value;
    double sum = 0;
    for (size_t channel = 0; channel < layout->channels; channel++)
        sum += exp(channel_of(layout, all, row, channel) - value);
    return 1 / sum;
}

static size_t best_class(const golden_output *layout, values all, size_t row) {
    const size_t first = golden_scores.first_channel;
    size_t best = 0;
    for (size_t label = 1; label < golden_scores.classes; label++)
        if (channel_of(layout, all, row, first + label) > channel_of(layout, all, row, first + best)) best = label;
    return best;
}

/* A row is an image, a pixel, an anchor or a query. It predicts its best class, if that is over the threshold. */
static void compare_rows(const golden_run *run, values was, values now, agreement *sum) {
    const golden_predictions *p = &golden_scores;
    const golden_output *layout = &run->outputs[p->output];
    for (size_t row = 0; row < was.count / layout->channels; row++) {
        if (p->scoring == CLASS_NUMBERS) {
            sum->predictions++;
            sum->changed += was.at[row] != now.at[row];
            continue;
        }
        const size_t old_class = best_class(layout, was, row), new_class = best_class(layout, now, row);
        const double old_score = probability(layout, was, row, old_class);
        const double new_score = probability(layout, now, row, new_class);
        const int was_kept = old_score > p->threshold, is_kept = new_score > p->threshold;
        sum->predictions += was_kept || is_kept;
        if (was_kept == is_kept && (!is_kept || old_class == new_class)) continue;
        /* Of two classes, each may move towards the other. */
        const double lead = old_score - probability(layout, was, row, new_class);
        const double best = channel_of(layout, was, row, p->first_channel + old_class);
        const double other = p->classes == 1 ? 0 : channel_of(layout, was, row, p->first_channel + new_class);
        const int is_close = lead <= 2 * p->near_tie && fabs(best - other) <= p->logit_tie;
        if (is_close && (was_kept == is_kept || fabs(new_score - old_score) <= p->near_tie))
            sum->near_ties++;
        else
            sum->changed++;
    }
}

typedef struct {
    const values *outputs;
    size_t rows;
    char *is_paired;
} box_list;

static box_list list_of(const golden_run *run, const values *outputs) {
    const size_t rows = outputs[golden_scores.output].count / run->outputs[golden_scores.output].channels;
    return (box_list){outputs, rows, memset(allocate(rows + 1), 0, rows + 1)};
}

static double score_in(const golden_run *run, box_list list, size_t row) {
    return probability(&run->outputs[golden_scores.output], list.outputs[golden_scores.output], row, 0);
}

static nearness nearness_of_rows(const golden_run *run, box_list was, size_t old_row, box_list now, size_t new_row) {
    nearness worst = CLOSE;
    for (int output = 0; output < OUTPUT_COUNT; output++) {
        if (!golden_ports[output].is_listed) continue;
        const size_t length = was.outputs[output].count / was.rows;
        if (now.outputs[output].count != length * now.rows) return PAST_LIMIT;
        const float *old = was.outputs[output].at + old_row * length, *new = now.outputs[output].at + new_row *length;
        for (size_t i = 0; i < length; i++) {
            const nearness own = nearness_of(run, tolerance_at(run, output, i), old[i], new[i]);
            if (own == PAST_LIMIT) return own;
            if (own == WITHIN_LIMIT) worst = own;
        }
    }
    return worst;
}

static void count_unpaired(const golden_run *run, box_list list, agreement *sum) {
    for (size_t row = 0; row < list.rows; row++) {
        const double lead = score_in(run, list, row) - golden_scores.threshold;
        if (list.is_paired[row] || lead <= 0) continue;
        sum->predictions++;
        sum->changed += lead > golden_scores.near_tie;
        sum->near_ties += lead <= golden_scores.near_tie;
        sum->not_close += GOLDEN_IS_REDUCED; /* where a near tie is wide, and may hide a box that is lost */
    }
    free(list.is_paired);
}

static void pair_rows(const golden_run *run, box_list was, box_list now, nearness allowed, agreement *sum) {
    for (size_t old = 0; old < was.rows; old++) {
        for (size_t new = 0; new < now.rows && !was.is_paired[old]; new ++) {
            const int is_kept = fmax(score_in(run, was, old), score_in(run, now, new)) > golden_scores.threshold;
            if (!is_kept || now.is_paired[new] || nearness_of_rows(run, was, old, now, new) > allowed) continue;
            was.is_paired[old] = now.is_paired[new] = 1;
            sum->predictions++;
            sum->not_close += allowed != CLOSE;
        }
    }
}

/* Each box over the threshold needs a partner, in any row, whose every value is in tolerance. */
static void compare_lists(const golden_run *run, const values *recorded, const values *actual, agreement *sum) {
    const box_list was = list_of(run, recorded), now = list_of(run, actual);
    pair_rows(run, was, now, CLOSE, sum);
    pair_rows(run, was, now, WITHIN_LIMIT, sum);
    count_unpaired(run, was, sum);
    count_unpaired(run, now, sum);
}

/* Adds one case's predictions to `sum`, and returns whether its values are in tolerance. */
static int compare_outputs(const golden_run *run, const values *recorded, const values *actual, agreement *sum) {
    int is_sound = 1;
    for (int output = 0; output < OUTPUT_COUNT; output++)
        is_sound &= is_in_tolerance(run, output, recorded[output], actual[output], sum);

    const size_t changed_before = sum->changed;
    const values was = recorded[golden_scores.output], now = actual[golden_scores.output];
    if (golden_scores.scoring == LISTED)
        compare_lists(run, recorded, actual, sum);
    else if (golden_scores.scoring != NO_PREDICTIONS && was.count == now.count)
        compare_rows(run, was, now, sum);
    if (sum->changed > changed_before)
        printf("  %s: %zu %s changed\n", run->name, sum->changed - changed_before, golden_scores.unit);
    return is_sound;
}

/* Of all cases together. `are_in_tolerance` says whether every one of them was. */
static verdict verdict_on_outputs(const agreement *sum, int are_in_tolerance) {
    const char *off_on_average = part_off_on_average(sum);
    const char *differs = "MISMATCH: the tensors are right, and the model's outputs differ";
    if (!are_in_tolerance || sum->changed > golden_scores.may_change * sum->predictions)
        return (verdict){MISMATCH, differs, ""};
    if (off_on_average && !GOLDEN_IS_REDUCED)
        return (verdict){MISMATCH, "MISMATCH: the tensors are right, and the model is off on average in ",
                         off_on_average};
    if (*GOLDEN_DOUBT) return (verdict){COULD_NOT_RUN, "INCONCLUSIVE: the model agrees, but ", GOLDEN_DOUBT};
    if (off_on_average || sum->not_close || sum->changed)
        return (verdict){COULD_NOT_RUN, "INCONCLUSIVE: the model's outputs moved by more than their rounding. ",
                         "Judge that with consistent-preproc check-parity, and pass --no-model here."};
    if (sum->near_ties && sum->near_ties >= sum->predictions)
        return (verdict){COULD_NOT_RUN, "INCONCLUSIVE: every prediction is a near tie that went the other way. ",
                         "Record the bundle with more images, and export the kit with --with-images."};
    return (verdict){PASSED, "PASSED", ""};
}
