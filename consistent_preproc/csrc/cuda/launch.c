/* From requests to launches. One launch does one resize or warp for every request, with all the passes around that.
 * So a spec with two resizes takes two rounds, of which the first writes plain RGB for the second to read.
 */
#include "cp_cuda_internal.h"

#define MOST_BLOCKS 65535 /* that a launch can have in its second and third dimension */

/* What one request does in one round. */
typedef struct {
    const cp_pass *passes;
    int32_t count, main_pass;
    cp_size input, output;
} stage;

typedef struct {
    cp_cuda *cuda;
    const cp_request *requests;
    size_t count;
    int32_t rounds_left; /* after this one */
    int32_t input_rows;  /* of each slot that the round before wrote, or 0 if the input is the caller's frame */
    const cp_spec *form;
    cp_launch launch;
    int is_plain;
} round_of_jobs;

/* Plans the request's passes into cuda->passes, and says how many there are and how many rounds they take. */
static cp_status plan_request(cp_cuda *cuda, const cp_request *request, int32_t *pass_count, int32_t *rounds) {
    const cp_spec *spec = request->spec;
    CP_TRY(cp_check_spec(spec));
    CP_TRY(cp_reserve_on_host(&cuda->passes, ((size_t)spec->step_count + 1) * sizeof(cp_pass)));
    cp_pass *passes = cuda->passes.memory;
    cp_size size = request->size;
    int32_t count = 0, step = 0, resampled = 0;
    do {
        CP_TRY(cp_next_pass(spec, request->has_matrix ? &request->matrix : NULL, &step, &size, &passes[count]));
        resampled += cp_is_resampled(&passes[count]);
    } while (!passes[count++].is_last);
    *pass_count = count;
    *rounds = cp_max(resampled, 1);
    return CP_OK;
}

static cp_size output_of(const cp_pass *pass) { return (cp_size){pass->axis[0].output, pass->axis[1].output}; }

/* Each resize but the first begins a stage. A request with fewer stages than others is at first only copied. */
static cp_status plan_stage(cp_cuda *cuda, const cp_request *request, int32_t rounds_left, stage *planned) {
    int32_t pass_count, rounds;
    CP_TRY(plan_request(cuda, request, &pass_count, &rounds));
    cp_pass *passes = cuda->passes.memory;
    *planned = (stage){passes, 0, 0, request->size, request->size};
    if (rounds_left >= rounds) {
        const cp_spec no_steps = {0};
        int32_t step = 0;
        planned->count = 1;
        return cp_next_pass(&no_steps, NULL, &step, &planned->output, passes);
    }
    const int32_t wanted = rounds - 1 - rounds_left;
    for (int32_t index = 0, resampled = 0; index < pass_count; index++) {
        resampled += cp_is_resampled(&passes[index]);
        const int32_t own = cp_max(resampled - 1, 0);
        if (own < wanted) {
            planned->passes++;
            planned->input = output_of(&passes[index]);
        } else if (own == wanted) {
            if (cp_is_resampled(&passes[index])) planned->main_pass = planned->count;
            planned->count++;
            planned->output = output_of(&passes[index]);
        }
    }
    return CP_OK;
}

/* Each keep_ function gives an address on the GPU, or says that the store is full. */

static const void *keep_bytes(cp_store *store, cp_entry_kind kind, const void *content, size_t bytes) {
    const void *copy = cp_store_find(store, kind, content, bytes);
    return cp_on_gpu(store, copy ? copy : cp_store_add(store, kind, content, bytes, 0));
}

static void move_to_gpu(const cp_store *store, cp_taps *taps) {
    taps->first = cp_on_gpu(store, taps->first);
    taps->count = cp_on_gpu(store, taps->count);
    taps->low = cp_on_gpu(store, taps->low);
    taps->high = cp_on_gpu(store, taps->high);
    taps->real = cp_on_gpu(store, taps->real);
}

/* With an arena that has no memory, this only measures. */
static cp_filter *plan_filter(const cp_pass *pass, cp_arena *arena) {
    cp_filter planned = {0}, *kept = cp_take(arena, sizeof *kept);
    if (pass->kernel.filter) cp_plan_filter(pass, arena, &planned);
    if (kept) *kept = planned;
    return kept;
}

/* The passes are the key, and the main one's filter follows them. */
static int keep_stage(cp_store *store, const stage *planned, cp_job *job) {
    const size_t bytes = (size_t)planned->count * sizeof(cp_pass);
    const cp_pass *main_pass = &planned->passes[planned->main_pass];
    const void *copy = cp_store_find(store, CP_ENTRY_PASSES, planned->passes, bytes);
    if (!copy) {
        cp_arena arena = {NULL, 0};
        plan_filter(main_pass, &arena);
        copy = cp_store_add(store, CP_ENTRY_PASSES, planned->passes, bytes, arena.used);
        if (!copy) return 0;
        arena = (cp_arena){cp_store_after(copy, bytes), 0};
        cp_filter *filter = plan_filter(main_pass, &arena);
        move_to_gpu(store, &filter->down);
        move_to_gpu(store, &filter->across);
    }
    job->passes = cp_on_gpu(store, copy);
    job->filter = cp_on_gpu(store, cp_store_after(copy, bytes));
    job->pass_count = planned->count;
    job->main_pass = planned->main_pass;
    return 1;
}

static int keep_form(cp_store *store, const cp_spec *form, cp_spec *kept) {
    const size_t entries = (size_t)form->channels * 256;
    *kept = *form;
    kept->table = keep_bytes(store, CP_ENTRY_TABLE, form->table, entries * (size_t)form->element_bytes);
    if (!form->floats.table) return kept->table != NULL;
    kept->floats.table = keep_bytes(store, CP_ENTRY_TABLE, form->floats.table, entries * sizeof(float));
    return kept->table && kept->floats.table;
}

/* Whether the kernel's plain_source can read this. */
static int is_plain(const cp_gpu_frame *frame, const stage *planned, const cp_job *job) {
    const int is_inside = job->top >= 0 && job->top + planned->input.height <= frame->size.height && job->left >= 0 &&
                          job->left + planned->input.width <= frame->size.width;
    const int is_read_directly = frame->encoding == CP_AS_RGB || frame->encoding == CP_AS_YUV;
    return is_inside && is_read_directly && planned->main_pass == 0 && !planned->passes[0].gray;
}

/* Sets launch.jobs only if the store has room for everything. */
static cp_status keep_round(round_of_jobs *round) {
    cp_store *store = &round->cuda->store;
    cp_job *jobs = memset(round->cuda->jobs.memory, 0, round->count * sizeof(cp_job)); /* compared as bytes */
    round->is_plain = 1;
    round->launch.jobs = NULL;
    for (size_t i = 0; i < round->count; i++) {
        const cp_request *request = &round->requests[i];
        stage planned;
        CP_TRY(plan_stage(round->cuda, request, round->rounds_left, &planned));
        if (!keep_stage(store, &planned, &jobs[i])) return CP_OK;
        jobs[i].top = round->input_rows ? (int32_t)i * round->input_rows : request->top;
        jobs[i].left = round->input_rows ? 0 : request->left;
        memcpy(&jobs[i].tensor_fill, request->spec->tensor_fill, (size_t)request->spec->element_bytes);
        round->is_plain &= is_plain(&round->launch.frame, &planned, &jobs[i]);
    }
    if (keep_form(store, round->form, &round->launch.form))
        round->launch.jobs = keep_bytes(store, CP_ENTRY_JOBS, jobs, round->count * sizeof(cp_job));
    return CP_OK;
}

static unsigned tiles(int32_t length, int32_t tile) { return (unsigned)((length + tile - 1) / tile); }

static cp_status launch_round(round_of_jobs *round, CUstream stream) {
    cp_cuda *cuda = round->cuda;
    const cp_gpu *gpu = &cuda->gpu;
    CP_TRY(keep_round(round));
    while (!round->launch.jobs) {
        CP_TRY(CP_CALL(gpu, cuEventSynchronize, cuda->done));
        CP_TRY(cp_store_make_room(gpu, &cuda->store));
        CP_TRY(keep_round(round));
    }
    /* The launch before may be on another stream, with plans or images that this one needs. */
    CP_TRY(CP_CALL(gpu, cuStreamWaitEvent, stream, cuda->done, 0));
    CP_TRY(cp_store_upload(gpu, &cuda->store, stream));
    void *parameters[] = {&round->launch};
    const cp_size slot = round->launch.slot;
    const cp_status status =
        CP_CALL(gpu, cuLaunchKernel, round->is_plain ? gpu->from_plain_source : gpu->from_any_source,
                tiles(slot.width, CP_TILE_WIDTH), tiles(slot.height, CP_TILE_HEIGHT), (unsigned)round->count,
                CP_TILE_WIDTH, CP_TILE_HEIGHT, 1, 0, stream, parameters, NULL);
    CP_TRY(CP_CALL(gpu, cuEventRecord, cuda->done, stream)); /* even if the launch failed, it follows the upload */
    return status;
}

/* The size that holds what each request gives in this round. */
static cp_status largest_output(const round_of_jobs *round, cp_size *largest, int *are_equal) {
    *largest = (cp_size){0, 0};
    *are_equal = 1;
    for (size_t i = 0; i < round->count; i++) {
        stage planned;
        CP_TRY(plan_stage(round->cuda, &round->requests[i], round->rounds_left, &planned));
        const cp_size size = planned.output;
        if (i && (size.height != largest->height || size.width != largest->width)) *are_equal = 0;
        *largest = (cp_size){cp_max(largest->height, size.height), cp_max(largest->width, size.width)};
    }
    return tiles(largest->height, CP_TILE_HEIGHT) > MOST_BLOCKS ? CP_ERROR_TOO_LARGE : CP_OK;
}

/* Writes the slots, one below the other, as one RGB image, and makes that the next round's frame. */
static cp_status launch_into_image(round_of_jobs *round, CUstream stream) {
    uint8_t unchanged[3 * 256];
    for (int i = 0; i < 3 * 256; i++) unchanged[i] = (uint8_t)i;
    const cp_spec plain_rgb = {.channels = 3, .source_channel = {0, 1, 2}, .element_bytes = 1, .table = unchanged};
    cp_buffer *buffer = &round->cuda->between[round->rounds_left % 2];
    cp_size slot;
    int are_equal;
    CP_TRY(largest_output(round, &slot, &are_equal));
    if ((size_t)slot.height * round->count > CP_LARGEST_SIDE) return CP_ERROR_TOO_LARGE;
    const cp_size size = {slot.height * (int32_t)round->count, slot.width};
    CP_TRY(cp_reserve_on_gpu(round->cuda, buffer, (size_t)size.height * (size_t)size.width * 3));
    round->form = &plain_rgb;
    round->launch.tensors = buffer->memory;
    round->launch.slot = slot;
    CP_TRY(launch_round(round, stream));
    const cp_image image = {
        .format = CP_FORMAT_RGB, .size = size, .planes = {buffer->memory}, .strides = {3 * size.width}};
    round->input_rows = slot.height;
    return cp_frame_of_image(&image, &round->launch.frame);
}

/* Settles the size of the slots, and refuses tensors that can't be written. */
static cp_status check_tensors(const round_of_jobs *last_round, cp_tensors *tensors) {
    const cp_spec *form = last_round->requests[0].spec;
    cp_size largest;
    int are_equal;
    CP_TRY(largest_output(last_round, &largest, &are_equal));
    if (!tensors->slot.height && !are_equal) return CP_ERROR_UNEQUAL_SIZES;
    if (!tensors->slot.height) tensors->slot = largest;
    const cp_size slot = tensors->slot;
    const uint64_t bytes =
        (uint64_t)slot.height * (uint64_t)slot.width * (uint64_t)(form->channels * form->element_bytes);
    if (largest.height > slot.height || largest.width > slot.width || tensors->bytes / last_round->count < bytes)
        return CP_ERROR_TENSOR_SIZE;
    if (cp_as_address(tensors->memory) % (size_t)form->element_bytes)
        return cp_cuda_fail(CP_ERROR_NOT_ON_THE_GPU, "the tensor's address is not a multiple of its elements' size");
    const cp_gpu *gpu = &last_round->cuda->gpu;
    CP_TRY(cp_check_address(gpu, tensors->memory, "the tensor"));
    return cp_check_address(gpu, cp_as_pointer(cp_as_address(tensors->memory) + bytes * last_round->count - 1),
                            "the tensor's end");
}

/* The first sample and the last. A size or a stride that is too large mostly leads out of GPU memory. */
static cp_status check_frame(const cp_gpu *gpu, const cp_gpu_frame *frame) {
    for (int c = 0; c < (frame->halves_rows ? 3 : 1); c++) {
        const cp_component *component = &frame->components[c];
        const int64_t step = c ? 2 : 1, row = (frame->size.height - 1) / step, column = (frame->size.width - 1) / step;
        const CUdeviceptr last =
            cp_as_address(component->first) + (CUdeviceptr)(row * component->down + column * component->across);
        CP_TRY(cp_check_address(gpu, component->first, "the image"));
        CP_TRY(cp_check_address(gpu, cp_as_pointer(last), "the image's end"));
    }
    return CP_OK;
}

static cp_status run_rounds(round_of_jobs *round, cp_tensors tensors, CUstream stream) {
    CP_TRY(cp_check_stream(&round->cuda->gpu, stream));
    CP_TRY(check_frame(&round->cuda->gpu, &round->launch.frame));
    CP_TRY(check_tensors(round, &tensors));
    CP_TRY(cp_reserve_on_host(&round->cuda->jobs, round->count * sizeof(cp_job)));
    for (size_t i = 0; i < round->count; i++) {
        int32_t pass_count, rounds;
        CP_TRY(plan_request(round->cuda, &round->requests[i], &pass_count, &rounds));
        round->rounds_left = cp_max(round->rounds_left, rounds - 1);
    }
    for (; round->rounds_left; round->rounds_left--) CP_TRY(launch_into_image(round, stream));
    round->form = round->requests[0].spec;
    round->launch.tensors = tensors.memory;
    round->launch.slot = tensors.slot;
    round->launch.blank = tensors.blank;
    return launch_round(round, stream);
}

cp_status cp_cuda_run(cp_cuda *cuda, const cp_gpu_frame *frame, const cp_request *requests, size_t count,
                      cp_tensors tensors, void *stream) {
    if (!count) return CP_OK;
    if (!tensors.memory) return CP_ERROR_NULL;
    if (count > MOST_BLOCKS) return CP_ERROR_TOO_LARGE;
    round_of_jobs round = {.cuda = cuda, .requests = requests, .count = count, .launch = {.frame = *frame}};
    CP_TRY(cp_enter(&cuda->gpu));
    return cp_leave(&cuda->gpu, run_rounds(&round, tensors, stream));
}
