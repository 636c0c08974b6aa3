/* A part of verify_golden.c: the model on onnxruntime's CPU provider, given this build's tensors. */
#include <locale.h>
#include <onnxruntime_c_api.h>

#include "compare_outputs.h"
#include "cp_pixels.h"

enum { OLDEST_API = 10 };                         /* onnxruntime 1.10, which JetPack 4 has */
#define NO_SATURATION "session.x64quantprecision" /* without it, INT8 sums saturate on x86 without VNNI */
static const OrtApi *ort;

static void check_ort(OrtStatus *status) {
    if (!status) return;
    printf("model   %s\nINCOMPLETE: the model could not run\n", ort->GetErrorMessage(status));
    exit(COULD_NOT_RUN);
}

static float from_float16(uint16_t bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent == 31 ? NAN : exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
    return bits >> 15 ? -size : size;
}

/* NaN for a type that no bundle records, which then fails every comparison. */
static float element_of(const void *data, size_t index, ONNXTensorElementDataType type) {
    switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return ((const float *)data)[index];
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16: return from_float16(((const uint16_t *)data)[index]);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE: return (float)((const double *)data)[index];
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return (float)((const int64_t *)data)[index];
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32: return (float)((const int32_t *)data)[index];
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8: return ((const int8_t *)data)[index];
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8:
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL: return ((const uint8_t *)data)[index];
    default: return NAN;
    }
}

static values values_of(OrtValue *output) {
    OrtTensorTypeAndShapeInfo *info;
    ONNXTensorElementDataType type;
    void *data;
    values result;
    check_ort(ort->GetTensorTypeAndShape(output, &info));
    check_ort(ort->GetTensorElementType(info, &type));
    check_ort(ort->GetTensorShapeElementCount(info, &result.count));
    check_ort(ort->GetTensorMutableData(output, &data));
    ort->ReleaseTensorTypeAndShapeInfo(info);
    result.at = allocate(result.count * sizeof(float));
    for (size_t i = 0; i < result.count; i++) result.at[i] = element_of(data, i, type);
    return result;
}

static uint8_t *tensor_of(const char *folder, const golden_case *c) {
    const executor cpu = {"", run_on_cpu, CP_ISA_BEST, NULL, 0};
    cp_needs needs;
    has_recorded_geometry(c, &needs);
    uint8_t *pixels = read_file(folder, &c->pixels), *tensor = allocate(needs.tensor_bytes);
    run_on_cpu(&cpu, c, pixels, needs, tensor);
    free(pixels);
    return tensor;
}

/* The tensor as the model takes it. A float16 model gets a float32 one converted, in place. */
static void *input_of(const char *folder, const golden_run *run, size_t *bytes) {
    uint8_t *tensor = run->probe ? tensor_of(folder, run->probe) : read_file(folder, &run->tensor);
    *bytes = run->probe ? run->probe->tensor.bytes : run->tensor.bytes;
    if (golden_input_types[0] == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16 && sizeof(preproc_element) == sizeof(float)) {
        *bytes /= 2;
        for (size_t i = 0; i < *bytes / 2; i++) {
            float value;
            memcpy(&value, tensor + 4 * i, sizeof value);
            const uint16_t half = cp_as_float16(value);
            memcpy(tensor + 2 * i, &half, sizeof half);
        }
    }
    return tensor;
}

static void *other_input_of(const cp_input *input, cp_size source, size_t *bytes) {
    *bytes = 0; /* on an error, which onnxruntime then reports */
    cp_measure_input(&preproc_spec, input, source, bytes);
    void *memory = allocate(*bytes);
    cp_fill_input(&preproc_spec, input, source, memory, *bytes);
    return memory;
}

static void run_model(OrtSession *session, const char *folder, const golden_run *run, values *results) {
    enum { INPUT_COUNT = 1 + PREPROC_INPUT_COUNT };
    const char *output_names[OUTPUT_COUNT];
    for (int i = 0; i < OUTPUT_COUNT; i++) output_names[i] = golden_ports[i].name;
    OrtMemoryInfo *host;
    OrtValue *inputs[INPUT_COUNT], *outputs[OUTPUT_COUNT] = {NULL};
    void *memory[INPUT_COUNT];
    check_ort(ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &host));
    for (int i = 0; i < INPUT_COUNT; i++) {
        size_t bytes;
        memory[i] =
            i ? other_input_of(&preproc_spec_inputs[i - 1], run->source, &bytes) : input_of(folder, run, &bytes);
        check_ort(ort->CreateTensorWithDataAsOrtValue(host, memory[i], bytes, run->shapes[i].sides, run->shapes[i].rank,
                                                      golden_input_types[i], &inputs[i]));
    }
    const double started = seconds_now();
    check_ort(ort->Run(session, NULL, golden_input_names, (const OrtValue *const *)inputs, INPUT_COUNT, output_names,
                       OUTPUT_COUNT, outputs));
    add_time(&this_run.model, started);
    for (int i = 0; i < OUTPUT_COUNT; i++) {
        results[i] = values_of(outputs[i]);
        ort->ReleaseValue(outputs[i]);
    }
    for (int i = 0; i < INPUT_COUNT; i++) {
        ort->ReleaseValue(inputs[i]);
        free(memory[i]);
    }
    ort->ReleaseMemoryInfo(host);
}

/* onnxruntime takes a path in ORTCHAR_T, which on Windows is wchar_t. */
static OrtStatus *create_session(OrtEnv *environment, const char *path, const OrtSessionOptions *options,
                                 OrtSession **session) {
#ifdef _WIN32
    wchar_t wide[PATH_BYTES];
    setlocale(LC_CTYPE, ""); /* the code page that main's arguments come in */
    if (mbstowcs(wide, path, PATH_BYTES) >= PATH_BYTES)
        return ort->CreateStatus(ORT_INVALID_ARGUMENT, "the model's path is too long, or is not valid text");
    return ort->CreateSession(environment, wide, options, session);
#else
    return ort->CreateSession(environment, path, options, session);
#endif
}

static OrtSession *open_model(OrtEnv *environment, const char *model, int avoids_saturation) {
    OrtSessionOptions *options;
    OrtSession *session;
    const char *threads = getenv("OMP_NUM_THREADS"); /* which onnxruntime itself ignores */
    check_ort(ort->CreateSessionOptions(&options));
    if (threads) check_ort(ort->SetIntraOpNumThreads(options, atoi(threads)));
    if (avoids_saturation) check_ort(ort->AddSessionConfigEntry(options, NO_SATURATION, "1"));
    check_ort(create_session(environment, model, options, &session));
    ort->ReleaseSessionOptions(options);
    return session;
}

static verdict run_all(OrtEnv *environment, const char *folder, const char *model, int avoids_saturation) {
    OrtSession *session = open_model(environment, model, avoids_saturation);
    const int run_count = sizeof golden_runs / sizeof golden_runs[0];
    int sound = 0;
    agreement *sum = memset(allocate(sizeof *sum), 0, sizeof *sum);
    for (const golden_run *run = golden_runs; run < golden_runs + run_count; run++) {
        values recorded[OUTPUT_COUNT], actual[OUTPUT_COUNT];
        for (int i = 0; i < OUTPUT_COUNT; i++) {
            const golden_file *file = &run->outputs[i].values;
            recorded[i] = (values){(void *)read_file(folder, file), file->bytes / sizeof(float)};
        }
        run_model(session, folder, run, actual);
        sound += compare_outputs(run, recorded, actual, sum);
        for (int i = 0; i < OUTPUT_COUNT; i++) {
            free(recorded[i].at);
            free(actual[i].at);
        }
    }
    ort->ReleaseSession(session);

    printf("model   %d of %d cases in the tolerance of %s, on onnxruntime %s", sound, run_count, GOLDEN_PRECISION,
           OrtGetApiBase()->GetVersionString());
    if (avoids_saturation) printf(" with " NO_SATURATION);
    if (golden_scores.scoring != NO_PREDICTIONS)
        printf("; %zu of %zu %s changed, %zu near ties", sum->changed, sum->predictions, golden_scores.unit,
               sum->near_ties);
    puts("");
    const verdict result = verdict_on_outputs(sum, sound == run_count);
    free(sum);
    return result;
}

static verdict model_verdict(const char *folder, options given) {
    char own[PATH_BYTES + sizeof "/model.onnx"];
    snprintf(own, sizeof own, "%s/model.onnx", folder);
    ort = OrtGetApiBase()->GetApi(OLDEST_API);
    if (!ort) return (verdict){COULD_NOT_RUN, "INCOMPLETE: the model needs onnxruntime 1.10 or later", ""};
    OrtEnv *environment;
    check_ort(ort->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "verify_golden", &environment));
    check_ort(ort->DisableTelemetryEvents(environment));
    const char *model = given.model ? given.model : own;
    this_run.runtime_version = OrtGetApiBase()->GetVersionString();
    if (given.json) sha256_of(model, this_run.model_sha256);
    verdict result = run_all(environment, folder, model, given.avoids_saturation);
    const int may_saturate = !given.avoids_saturation && !strcmp(GOLDEN_PRECISION, "int8");
    if (result.status != PASSED && may_saturate && !*GOLDEN_DOUBT &&
        run_all(environment, folder, model, 1).status == PASSED)
        result = (verdict){MISMATCH, "MISMATCH: the model's INT8 sums saturate on this CPU. ",
                           "In your program, call AddSessionConfigEntry(options, \"" NO_SATURATION
                           "\", \"1\"). "
                           "Then pass --x64quantprecision here."};
    if (result.status == PASSED && GOLDEN_IS_OWN_RECORDING && !given.model)
        result.detail = ", against outputs that this model file itself gave when it was recorded";
    ort->ReleaseEnv(environment);
    return result;
}
