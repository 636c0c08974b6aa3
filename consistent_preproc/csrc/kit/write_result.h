/* A part of verify_golden.c: the result as JSON, with what ran, where and when. It names no host and no user. */
#include <time.h>

#include "sha256.h"

#define RESULT_START "{\n  \"ok\": "

enum { MOST_TIMES = 256 };
typedef struct {
    double seconds[MOST_TIMES];
    size_t count;
} times;

static struct {
    times preprocessing, model;
    const char *isa, *runtime_version;
    char gpu[256], model_sha256[65];
} this_run;

static double seconds_now(void) {
#ifdef CLOCK_MONOTONIC
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
#else
    return (double)clock() / CLOCKS_PER_SEC; /* which on Windows is the wall clock's */
#endif
}

static void add_time(times *all, double started) { all->seconds[all->count++ % MOST_TIMES] = seconds_now() - started; }

static int by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void write_median(FILE *stream, times *all) {
    const size_t count = all->count < MOST_TIMES ? all->count : MOST_TIMES;
    qsort(all->seconds, count, sizeof(double), by_size);
    if (count)
        fprintf(stream, "%.3g", 1000 * all->seconds[count / 2]);
    else
        fputs("null", stream);
}

static void write_text(FILE *stream, const char *text, const char *more) {
    if (!text || !*text) {
        fputs("null", stream);
        return;
    }
    fputc('"', stream);
    for (const char *parts[] = {text, more}, **part = parts; part < parts + 2; part++)
        for (const unsigned char *at = (const unsigned char *)*part; *at; at++)
            fprintf(stream, *at < 32 || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
    fputc('"', stream);
}

/* A board names itself in its device tree. */
static const char *processor(char *line, int room) {
    const char *name = NULL;
    FILE *stream = fopen("/proc/device-tree/model", "r");
    if (stream) name = fgets(line, room, stream);
    if (!stream && (stream = fopen("/proc/cpuinfo", "r")))
        while (!name && fgets(line, room, stream))
            if (!strncmp(line, "model name", 10) && strstr(line, ": ")) name = strstr(line, ": ") + 2;
    if (stream) fclose(stream);
    if (name) line[strcspn(line, "\n")] = 0;
    return name;
}

static int holds_something_else(const char *path) {
    char start[sizeof RESULT_START] = "";
    FILE *stream = fopen(path, "r");
    const size_t count = stream ? fread(start, 1, sizeof start - 1, stream) : 0;
    if (stream) fclose(stream);
    return count && strcmp(start, RESULT_START);
}

static void write_result(options given, verdict result) {
    if (!given.json) return;
    FILE *stream = holds_something_else(given.json) ? NULL : fopen(given.json, "w");
    if (!stream) {
        fprintf(stderr, "error: %s can't be written, or is another file than a result\n", given.json);
        exit(BAD_USAGE);
    }
    char line[512], when[32];
    const time_t now = time(NULL);
    strftime(when, sizeof when, "%Y-%m-%dT%H:%M:%SZ", gmtime(&now));
    fprintf(stream, RESULT_START "%s,\n  \"exit_status\": %d,\n  \"verdict\": ", result.status ? "false" : "true",
            result.status);
    write_text(stream, result.line, result.detail);
    fputs(",\n  \"fingerprint\": \"" PREPROC_FINGERPRINT "\",\n  \"bundle_sha256\": \"" GOLDEN_BUNDLE_SHA256 "\"",
          stream);
    fputs(",\n  \"backend\": ", stream);
    write_text(stream, this_run.isa, "");
    fputs(",\n  \"preprocessing_median_ms\": ", stream);
    write_median(stream, &this_run.preprocessing);
    fputs(",\n  \"models\": [", stream);
    if (this_run.runtime_version) {
        const char *slash = given.model ? strrchr(given.model, '/') : NULL;
        fputs("{\"sha256\": {", stream);
        write_text(stream, slash ? slash + 1 : given.model ? given.model : "model.onnx", "");
        fprintf(stream, ": \"%s\"}, \"runtime\": ", this_run.model_sha256);
        write_text(stream, "onnxruntime ", this_run.runtime_version);
        fputs(", \"median_ms\": ", stream);
        write_median(stream, &this_run.model);
        fputs("}", stream);
    }
    fprintf(stream, "],\n  \"run\": {\"version\": \"" GOLDEN_VERSION "\", \"time\": \"%s\", \"device_name\": ", when);
    write_text(stream, given.device_name, "");
    fputs(", \"cpu\": ", stream);
    write_text(stream, processor(line, sizeof line), "");
    fputs(", \"gpu\": ", stream);
    write_text(stream, this_run.gpu, "");
    fputs("}\n}\n", stream);
    if (fclose(stream)) {
        fprintf(stderr, "error: %s can't be written\n", given.json);
        exit(BAD_USAGE);
    }
}
