/* Checks this build on this machine against the recorded cases.
 * Exits with 0, 1 on a mismatch, 3 on a damaged file, or 4 if the kit's GPU or model could not be checked. */
#define _POSIX_C_SOURCE 200112L /* for the clock */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "preproc_spec.h"

typedef struct {
    const char *name; /* NULL if only the checksum is kept */
    size_t bytes;
    uint32_t crc32;
} golden_file;

/* A generated frame is a coarse grid of cells plus a fine tile, with four channels each. */
enum { CELLS = 16, TILE_ROWS = 13, TILE_COLUMNS = 17 };
typedef struct {
    uint8_t cells[CELLS * CELLS * 4], tile[TILE_ROWS * TILE_COLUMNS * 4];
} golden_seed;

typedef struct {
    const char *name;
    const golden_seed *seed; /* of a generated frame, which has no files */
    golden_file pixels, tensor;
    cp_format format;
    cp_yuv yuv;
    cp_size size;
    ptrdiff_t pitch;
    int is_crop;
    cp_box crop;
    int is_warp;
    cp_matrix warp;
    cp_box in_model, in_source; /* one box, or for a matrix two points, before and after it is mapped back */
    int is_timed;               /* the cases that are like the user's images are, or else all */
} golden_case;

/* A model's recorded outputs, and the classes or boxes that they give at this threshold. */
typedef struct {
    golden_file scores, boxes;
    cp_size source;
    double threshold;
    const cp_object *objects;
    size_t count;
} golden_prediction;

#include "golden_cases.h"
#ifdef GOLDEN_ON_CUDA
#include "cuda/consistent_preproc_cuda.h"
#endif

#ifndef KIT_CASES
#define KIT_CASES "cases"
#endif

enum { PASSED = 0, MISMATCH = 1, BAD_USAGE = 2, DAMAGED = 3, COULD_NOT_RUN = 4 };
enum { CASE_COUNT = sizeof golden_cases / sizeof golden_cases[0], PATH_BYTES = 4096 };

typedef struct {
    int status;
    const char *line, *detail; /* the last line is both together */
} verdict;

typedef struct {
    const char *folder, *model, *json, *device_name;
    int skips_model, avoids_saturation;
} options;

#include "write_result.h"

static void *allocate(size_t bytes) {
    void *memory = malloc(bytes ? bytes : 1);
    if (memory) return memory;
    fprintf(stderr, "error: out of memory\n");
    exit(COULD_NOT_RUN);
}

static uint32_t crc32_of(const uint8_t *bytes, size_t count) {
    uint32_t table[256], crc = 0xFFFFFFFFu;
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++) table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xEDB88320u : 0);
    }
    for (size_t i = 0; i < count; i++) crc = crc >> 8 ^ table[(crc ^ bytes[i]) & 0xFF];
    return ~crc;
}

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_BYTES];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_BYTES ? fopen(path, "rb") : NULL;
}

static uint8_t *read_file(const char *folder, const golden_file *file) {
    uint8_t *content = allocate(file->bytes);
    FILE *stream = open_in(folder, file->name);
    if (!stream || fread(content, 1, file->bytes, stream) != file->bytes || fgetc(stream) != EOF ||
        crc32_of(content, file->bytes) != file->crc32) {
        fprintf(stderr, "error: %s/%s is %s; copy the kit again\n", folder, file->name, stream ? "damaged" : "missing");
        exit(DAMAGED);
    }
    fclose(stream);
    return content;
}

/* Writes one channel of a seed's pattern, with its samples `step` bytes apart. */
static void generate_channel(const golden_seed *seed, int channel, cp_size size, uint8_t *first, ptrdiff_t pitch,
                             int step) {
    for (int64_t y = 0; y < size.height; y++) {
        const uint8_t *cells = seed->cells + y * CELLS / size.height * CELLS * 4 + channel;
        const uint8_t *tile = seed->tile + y % TILE_ROWS * TILE_COLUMNS * 4 + channel;
        for (int32_t x = 0; x < size.width; x++)
            first[y * pitch + x * step] = (uint8_t)(cells[x * CELLS / size.width * 4] + tile[x % TILE_COLUMNS * 4]);
    }
}

static int has_pairs(const golden_case *c) { return c->format == CP_FORMAT_NV12 || c->format == CP_FORMAT_NV21; }

/* Where the planes of a case's frame lie: one after the other. */
static cp_image image_of(const golden_case *c, const uint8_t *pixels) {
    cp_image image = {c->format, c->size, {pixels, NULL, NULL}, {c->pitch, c->pitch, 0}, c->yuv};
    if (has_pairs(c) || c->format == CP_FORMAT_I420) image.planes[1] = pixels + c->pitch * c->size.height;
    if (c->format == CP_FORMAT_I420) {
        image.strides[1] = image.strides[2] = c->pitch / 2;
        image.planes[2] = image.planes[1] + c->pitch / 2 * (c->size.height / 2);
    }
    return image;
}

static size_t frame_bytes(const golden_case *c) {
    return c->seed ? (size_t)c->pitch * (size_t)c->size.height * 3 / 2 /* enough for any format */ : c->pixels.bytes;
}

static uint8_t *generate_frame(const golden_case *c) {
    const ptrdiff_t pitch = c->pitch, luma_bytes = pitch * c->size.height;
    const cp_size half = {c->size.height / 2, c->size.width / 2}, half_wide = {c->size.height, c->size.width / 2};
    uint8_t *frame = memset(allocate(frame_bytes(c)), 0xA5, frame_bytes(c));
    if (has_pairs(c)) {
        const int u = c->format == CP_FORMAT_NV21;
        generate_channel(c->seed, 0, c->size, frame, pitch, 1);
        for (int i = 0; i < 2; i++) generate_channel(c->seed, 1 + i, half, frame + luma_bytes + (u + i) % 2, pitch, 2);
    } else if (c->format == CP_FORMAT_I420) {
        generate_channel(c->seed, 0, c->size, frame, pitch, 1);
        for (int i = 0; i < 2; i++)
            generate_channel(c->seed, 1 + i, half, frame + luma_bytes + i * (luma_bytes / 4), pitch / 2, 1);
    } else if (c->format == CP_FORMAT_YUYV || c->format == CP_FORMAT_UYVY) {
        const int luma = c->format == CP_FORMAT_UYVY;
        generate_channel(c->seed, 0, c->size, frame + luma, pitch, 2);
        for (int i = 0; i < 2; i++) generate_channel(c->seed, 1 + i, half_wide, frame + !luma + 2 * i, pitch, 4);
    } else {
        const int has_alpha = c->format == CP_FORMAT_RGBA || c->format == CP_FORMAT_BGRA;
        const int channels = c->format == CP_FORMAT_GRAY || c->format >= CP_FORMAT_BAYER_RGGB ? 1 : 3 + has_alpha;
        for (int i = 0; i < channels; i++) generate_channel(c->seed, i, c->size, frame + i, pitch, channels);
    }
    return frame;
}

static int maps_back(const golden_case *c, cp_size source, const cp_matrix *matrix) {
    cp_box box = c->in_model;
    cp_point points[2] = {{box.x1, box.y1}, {box.x2, box.y2}};
    if (matrix) {
        if (cp_points_to_source(&preproc_spec, source, matrix, points, 2) != CP_OK) return 0;
        box = (cp_box){points[0].x, points[0].y, points[1].x, points[1].y};
    } else if (cp_boxes_to_source(&preproc_spec, source, &box, 1, 0) != CP_OK) {
        return 0;
    }
    const cp_box *want = &c->in_source;
    return fabs(box.x1 - want->x1) + fabs(box.y1 - want->y1) + fabs(box.x2 - want->x2) + fabs(box.y2 - want->y2) < 1e-6;
}

/* Where the cases run: on one of the CPU's instruction sets, or on the GPU. */
typedef struct executor {
    const char *name;
    /* Writes the case's tensor. Returns NULL, or what went wrong. */
    const char *(*run)(const struct executor *self, const golden_case *c, const uint8_t *pixels, cp_needs needs,
                       uint8_t *tensor);
    cp_isa isa;
    struct cp_cuda *cuda;
    int passed;
} executor;

static const char *run_on_cpu(const executor *self, const golden_case *c, const uint8_t *pixels, cp_needs needs,
                              uint8_t *tensor) {
    const cp_image image = image_of(c, pixels);
    const cp_workspace workspace = {allocate(needs.workspace_bytes), needs.workspace_bytes, self->isa};
    cp_status status;
    const double started = seconds_now();
    if (c->is_crop)
        status = cp_preprocess_crop(&preproc_spec, &image, c->crop, &workspace, tensor, needs.tensor_bytes);
    else if (c->is_warp)
        status = cp_preprocess_warp(&preproc_spec, &image, &c->warp, &workspace, tensor, needs.tensor_bytes);
    else
        status = cp_preprocess(&preproc_spec, &image, &workspace, tensor, needs.tensor_bytes);
    if (c->is_timed && !strcmp(self->name, this_run.isa)) add_time(&this_run.preprocessing, started);
    free(workspace.memory);
    return status ? cp_status_message(status) : NULL;
}

#ifdef GOLDEN_ON_CUDA
static cp_status launch(cp_cuda *cuda, const golden_case *c, const void *pixels, void *tensor, size_t bytes) {
    const cp_image image = image_of(c, pixels);
    if (c->is_crop) return cp_cuda_preprocess_crops(cuda, &preproc_spec, &image, &c->crop, 1, tensor, bytes, NULL);
    if (c->is_warp) return cp_cuda_preprocess_warps(cuda, &preproc_spec, &image, &c->warp, 1, tensor, bytes, NULL);
    return cp_cuda_preprocess(cuda, &preproc_spec, &image, tensor, bytes, NULL);
}

static const char *run_on_gpu(const executor *self, const golden_case *c, const uint8_t *pixels, cp_needs needs,
                              uint8_t *tensor) {
    cp_cuda *cuda = self->cuda;
    void *pixels_there = NULL, *tensor_there = NULL;
    cp_status status = cp_cuda_allocate(cuda, frame_bytes(c), &pixels_there);
    if (!status) status = cp_cuda_allocate(cuda, needs.tensor_bytes, &tensor_there);
    if (!status) status = cp_cuda_upload(cuda, pixels_there, pixels, frame_bytes(c), NULL);
    if (!status) status = cp_cuda_upload(cuda, tensor_there, tensor, needs.tensor_bytes, NULL); /* the wrong bytes */
    if (!status) status = launch(cuda, c, pixels_there, tensor_there, needs.tensor_bytes);
    if (!status) status = cp_cuda_download(cuda, tensor, tensor_there, needs.tensor_bytes, NULL);
    static char cause[512]; /* freeing may fail too, with a cause of its own */
    snprintf(cause, sizeof cause, "%s", cp_cuda_message(status));
    cp_cuda_free(cuda, pixels_there);
    cp_cuda_free(cuda, tensor_there);
    return status ? cause : NULL;
}
#endif

/* Returns whether the case has the recorded size and maps back as recorded, and says so if not. */
static int has_recorded_geometry(const golden_case *c, cp_needs *needs) {
    cp_size source = c->size;
    cp_matrix matrix = c->warp;
    const int is_warped = c->is_warp || (c->is_crop && cp_box_matrix(&preproc_spec, c->crop, &matrix) == CP_OK);
    cp_status status = c->is_crop && !is_warped ? cp_crop_size(c->crop, &source) : CP_OK;
    if (!status) status = is_warped ? cp_measure_warp(&preproc_spec, needs) : cp_measure(&preproc_spec, source, needs);
    if (!status && needs->tensor_bytes == c->tensor.bytes && maps_back(c, source, is_warped ? &matrix : NULL)) return 1;
    printf("  %s: %s\n", c->name, status ? cp_status_message(status) : "the geometry differs");
    return 0;
}

/* Returns whether the case gives the recorded bytes, and says how it fails if not. `expected` may be NULL. */
static int passes(const golden_case *c, const executor *on, const uint8_t *pixels, const uint8_t *expected) {
    cp_needs needs;
    if (!has_recorded_geometry(c, &needs)) return 0;
    uint8_t *tensor = allocate(needs.tensor_bytes);
    /* So that a gap can't pass, even where malloc hands back the tensor of the last run. */
    for (size_t i = 0; i < needs.tensor_bytes; i++) tensor[i] = (uint8_t)(expected ? ~expected[i] : (int)(i % 251));
    const char *failure = on->run(on, c, pixels, needs, tensor);
    const size_t size = sizeof(preproc_element), count = needs.tensor_bytes / size;
    size_t differing = 0;
    for (size_t i = 0; expected && i < count; i++)
        differing += memcmp(tensor + i * size, expected + i * size, size) != 0;
    const int has_checksum = crc32_of(tensor, needs.tensor_bytes) == c->tensor.crc32;
    if (failure)
        printf("  %s on %s: %s\n", c->name, on->name, failure);
    else if (differing)
        printf("  %s on %s: %zu of %zu values differ\n", c->name, on->name, differing, count);
    else if (!has_checksum)
        printf("  %s on %s: the tensor differs from its checksum\n", c->name, on->name);
    free(tensor);
    return !failure && !differing && has_checksum;
}

#ifdef GOLDEN_WINDOW_CRC32
static int window_passes(void) {
    enum { COUNT = 65536 };
    static uint16_t samples[COUNT];
    static uint8_t levels[COUNT];
    for (long i = 0; i < COUNT; i++) samples[i] = (uint16_t)i;
    const int is_right = cp_window_gray16(&preproc_spec, samples, COUNT, levels) == CP_OK &&
                         crc32_of(levels, COUNT) == GOLDEN_WINDOW_CRC32;
    printf("window  %s\n", is_right ? "all 65536 samples identical" : "the levels differ from their checksum");
    return is_right;
}
#endif

/* The folder "cases" beside the program if there is one, as on a device that it was copied to. */
static const char *default_folder(const char *program, char *beside) {
    const char *slash = strrchr(program, '/');
    snprintf(beside, PATH_BYTES, "%.*scases", slash ? (int)(slash - program + 1) : 0, program);
    FILE *stream = open_in(beside, "CONTENTS.txt");
    if (stream) fclose(stream);
    return stream ? beside : KIT_CASES;
}

static int check_cases(const char *folder, executor *executors, int count) {
    for (int i = 0; i < CASE_COUNT; i++) {
        const golden_case *c = &golden_cases[i];
        uint8_t *pixels = c->seed ? generate_frame(c) : read_file(folder, &c->pixels);
        uint8_t *tensor = c->tensor.name ? read_file(folder, &c->tensor) : NULL;
        for (executor *on = executors; on < executors + count; on++) on->passed += passes(c, on, pixels, tensor);
        free(pixels);
        free(tensor);
    }
    int result = PASSED;
    for (const executor *on = executors; on < executors + count; on++) {
        printf("%-7s %d of %d cases identical\n", on->name, on->passed, CASE_COUNT);
        if (on->passed < CASE_COUNT) result = MISMATCH;
    }
#ifdef GOLDEN_WINDOW_CRC32
    if (!window_passes()) result = MISMATCH;
#endif
    return result;
}

#ifdef GOLDEN_THRESHOLD
#include "check_predictions.h"
#endif
#ifdef KIT_HAS_ONNXRUNTIME
#include "run_model.h"
#endif

static options options_of(int argc, char **argv) {
    options given = {NULL, NULL, NULL, NULL, 0, 0};
    int is_valid = 1;
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "--no-model"))
            given.skips_model = 1;
        else if (!strcmp(argv[i], "--x64quantprecision"))
            given.avoids_saturation = 1;
        else if (!strcmp(argv[i], "--model") && i + 1 < argc)
            given.model = argv[++i];
        else if (!strcmp(argv[i], "--json") && i + 1 < argc)
            given.json = argv[++i];
        else if (!strcmp(argv[i], "--device-name") && i + 1 < argc)
            given.device_name = argv[++i];
        else if (argv[i][0] != '-' && !given.folder)
            given.folder = argv[i];
        else
            is_valid = 0;
    }
    /* So that neither a mistyped option nor a crash leaves an earlier pass standing. */
    write_result(given, (verdict){COULD_NOT_RUN, "INCOMPLETE: the last run did not finish", ""});
    if (is_valid && !(given.model && given.skips_model)) return given;
    fprintf(stderr,
            "usage: verify_golden [FOLDER OF CASES] [--model M.onnx | --no-model] [--x64quantprecision]\n"
            "                     [--json FILE] [--device-name NAME]\n");
    exit(BAD_USAGE);
}

/* Damage is found also by a build that can't run the model. */
static void check_model_files(const char *folder, options given) {
#ifdef GOLDEN_HAS_MODEL_FILES
    if (given.model || given.skips_model) return;
    for (size_t i = 0; i < sizeof golden_model_files / sizeof golden_model_files[0]; i++)
        free(read_file(folder, &golden_model_files[i]));
#endif
    (void)folder, (void)given;
}

/* For a build whose tensors have passed. */
static verdict check_model(const char *folder, options given) {
    (void)folder;
    if (given.skips_model) return (verdict){PASSED, "PASSED: the tensors alone, as --no-model asks", ""};
#if defined(KIT_HAS_ONNXRUNTIME)
    return model_verdict(folder, given);
#elif defined(GOLDEN_MODEL_NOT_RUN)
    return (verdict){COULD_NOT_RUN, "INCOMPLETE: the model was not run, since ", GOLDEN_MODEL_NOT_RUN};
#else
    if (!given.model) return (verdict){PASSED, "PASSED", ""};
    return (verdict){COULD_NOT_RUN, "INCOMPLETE: the bundle has no outputs to compare a model with. ",
                     "Record it with make-golden --model, and export the kit again."};
#endif
}

static int finish(options given, verdict last) {
    printf("%s%s\n", last.line, last.detail);
    write_result(given, last);
    return last.status;
}

int main(int argc, char **argv) {
    const options given = options_of(argc, argv);
    char beside[PATH_BYTES];
    const char *folder = given.folder ? given.folder : default_folder(argv[0], beside);
    printf("spec %.12s, cases in %s\n%s\n", PREPROC_FINGERPRINT, folder, GOLDEN_SCOPE);
    check_model_files(folder, given);
    this_run.isa = cp_isa_name(CP_ISA_BEST);

    executor executors[CP_ISA_NEON_DOT + 1];
    int count = 0, is_complete = 1;
    for (cp_isa isa = CP_ISA_SCALAR; isa <= CP_ISA_NEON_DOT; isa++)
        if (cp_isa_name(isa)) executors[count++] = (executor){cp_isa_name(isa), run_on_cpu, isa, NULL, 0};
#ifdef GOLDEN_ON_CUDA
    cp_cuda *cuda;
    const cp_status opening = cp_cuda_open(0, &cuda);
    is_complete = opening == CP_OK;
    if (is_complete) executors[count++] = (executor){"cuda", run_on_gpu, CP_ISA_BEST, cuda, 0};
    if (is_complete) snprintf(this_run.gpu, sizeof this_run.gpu, "%s", cp_cuda_name(cuda));
    printf("GPU: %s\n", is_complete ? cp_cuda_name(cuda) : cp_cuda_message(opening));
#endif
    const int result = check_cases(folder, executors, count);
#ifdef GOLDEN_ON_CUDA
    cp_cuda_close(cuda);
    if (opening == CP_ERROR_GPU_DIFFERS)
        return finish(given, (verdict){MISMATCH, "MISMATCH: the GPU gives other bytes than the CPU", ""});
#endif
    if (result == MISMATCH)
        return finish(given, (verdict){MISMATCH, "MISMATCH: the tensors differ. ",
                                       "First check that the core was compiled with -ffp-contract=off"});
#ifdef GOLDEN_THRESHOLD
    if (!predictions_pass(folder))
        return finish(given, (verdict){MISMATCH, "MISMATCH: this build reads other predictions from the outputs", ""});
#endif
    verdict last = check_model(folder, given);
    if (!is_complete && last.status != MISMATCH)
        last = (verdict){COULD_NOT_RUN, "INCOMPLETE: the cases could not run on the GPU. ",
                         "For the CPU alone, export the kit without --cuda."};
    return finish(given, last);
}
