/* Making a plan: the passes, their taps, and the memory that running them takes. */
#include "cp_internal.h"

static uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

/* Takes the passes and their taps from the arena. With one that has no memory, this only measures. */
static cp_status plan_passes(const cp_spec *spec, cp_size size, const cp_matrix *given, cp_arena *arena,
                             cp_plan *plan) {
    *plan = (cp_plan){.form = *spec, .source = size};
    plan->form.steps = NULL;
    plan->form.step_count = 0;
    const cp_planned_pass **link = &plan->first;
    uint64_t scratch = 0, pixels = 0;
    for (int32_t step = 0, turn = 0, is_last = 0; !is_last; turn ^= 1) {
        cp_planned_pass only_measured, *kept = cp_take(arena, sizeof *kept);
        cp_planned_pass *planned = kept ? kept : &only_measured;
        const cp_status status = cp_next_pass(spec, given, &step, &size, &planned->pass);
        if (status) return status;
        if (planned->pass.kernel.filter) cp_plan_filter(&planned->pass, arena, &planned->filter);
        planned->shortcut = kept ? cp_shortcut_of(&planned->pass, &planned->filter) : CP_NO_SHORTCUT;
        planned->next = NULL;
        if (kept) {
            *link = kept;
            link = &kept->next;
        }
        is_last = planned->pass.is_last;
        scratch = larger(scratch, cp_scratch_bytes(planned));
        pixels = (uint64_t)size.height * (uint64_t)size.width;
        if (!is_last) plan->between[turn] = larger(plan->between[turn], pixels * 3);
    }
    cp_arena workspace = {NULL, CP_ALIGNMENT + scratch};
    cp_take(&workspace, plan->between[0]);
    cp_take(&workspace, plan->between[1]);
    const uint64_t tensor_bytes = pixels * (uint64_t)(spec->channels * spec->element_bytes);
    if (larger(CP_ALIGNMENT + arena->used + workspace.used, tensor_bytes) > PTRDIFF_MAX) return CP_ERROR_TOO_LARGE;
    plan->needs = (cp_needs){size, (size_t)tensor_bytes, (size_t)workspace.used};
    return CP_OK;
}

cp_status cp_measure_parts(const cp_spec *spec, cp_size source, const cp_matrix *given, size_t *plan_bytes,
                           cp_needs *to_run) {
    cp_plan plan;
    cp_arena arena = {NULL, 0};
    cp_take(&arena, sizeof plan);
    const cp_status status = plan_passes(spec, source, given, &arena, &plan);
    if (status) return status;
    *plan_bytes = (size_t)(CP_ALIGNMENT + arena.used);
    *to_run = plan.needs;
    return CP_OK;
}

cp_status cp_measure_plan(const cp_spec *spec, cp_size source, size_t *bytes) {
    cp_needs to_run;
    const cp_status status = bytes ? cp_check_spec(spec) : CP_ERROR_NULL;
    return status ? status : cp_measure_parts(spec, source, NULL, bytes, &to_run);
}

cp_status cp_fill_plan(const cp_spec *spec, cp_size source, const cp_matrix *given, void *memory,
                       const cp_plan **plan) {
    cp_arena arena = cp_arena_on(memory);
    cp_plan *made = cp_take(&arena, sizeof *made);
    *plan = made;
    return plan_passes(spec, source, given, &arena, made);
}

cp_status cp_make_plan(const cp_spec *spec, cp_size source, void *memory, size_t bytes, const cp_plan **plan) {
    size_t needed;
    const cp_status status = memory && plan ? cp_measure_plan(spec, source, &needed) : CP_ERROR_NULL;
    if (status) return status;
    return bytes < needed ? CP_ERROR_PLAN_SIZE : cp_fill_plan(spec, source, NULL, memory, plan);
}

cp_status cp_plan_needs(const cp_plan *plan, cp_needs *needs) {
    if (!plan || !needs) return CP_ERROR_NULL;
    *needs = plan->needs;
    return CP_OK;
}
