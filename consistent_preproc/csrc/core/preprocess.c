/* The entry points: check everything, share out the workspace, and run the passes. */
#include <math.h>

#include "cp_internal.h"

#define ALIGNMENT 64

const char *cp_status_message(cp_status status) {
    switch (status) {
    case CP_OK: return "no error";
    case CP_ERROR_NULL: return "a pointer that is needed is NULL";
    case CP_ERROR_SPEC: return "the spec has a value out of range; export it again";
    case CP_ERROR_IMAGE: return "the image has an unknown format, an empty or odd size, or a stride shorter than a row";
    case CP_ERROR_BOX: return "the box is empty once rounded to pixels, or has an edge that is not a usable number";
    case CP_ERROR_NOTHING_LEFT: return "a step of the spec leaves nothing of an image this small";
    case CP_ERROR_TOO_LARGE: return "the image, or the result of a step, is too large";
    case CP_ERROR_TENSOR_SIZE: return "the tensor is smaller than cp_measure says that it must be";
    case CP_ERROR_WORKSPACE_SIZE: return "the workspace is smaller than cp_measure says that it must be";
    case CP_ERROR_ISA: return "this CPU or this build lacks the instruction set that was asked for";
    }
    return "unknown status";
}

static const cp_loops *loops_for(cp_isa isa) {
#if defined(CP_HAS_AVX2)
    if ((isa == CP_ISA_BEST || isa == CP_ISA_AVX2) && __builtin_cpu_supports("avx2")) return &cp_avx2_loops;
#elif defined(CP_HAS_NEON)
    if (isa == CP_ISA_BEST || isa == CP_ISA_NEON) return &cp_neon_loops;
#endif
    return isa == CP_ISA_BEST || isa == CP_ISA_SCALAR ? &cp_scalar_loops : NULL;
}

const char *cp_isa_name(cp_isa isa) { return loops_for(isa) ? loops_for(isa)->name : NULL; }

/* With an arena that has no memory, this only measures. */
static void run_pass(const cp_pass *pass, const cp_source *source, const cp_sink *sink, cp_arena *arena) {
    if (pass->kernel.filter) {
        cp_filter filter;
        cp_plan_filter(pass, arena, &filter);
        (filter.arithmetic == CP_ROUND_EACH_PASS ? cp_resize_in_two_passes : cp_resize_row_by_row)(pass, &filter,
                                                                                                   source, sink, arena);
    } else {
        uint8_t *buffer = cp_take(arena, (uint64_t)pass->axis[1].kept * CP_CONVERTED_BYTES);
        for (int32_t y = 0; buffer && y < pass->axis[0].kept; y++)
            cp_write_row(sink, y, cp_read_row(source, y, 0, pass->axis[1].kept, buffer), &source->pixel);
    }
    if (arena->memory) cp_write_padding_rows(sink);
}

static uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

/* `between` gets the sizes of the two RGB images that the passes before the last take turns to write. */
static cp_status measure(const cp_spec *spec, cp_size size, cp_needs *needs, uint64_t between[2]) {
    uint64_t scratch = 0, pixels = 0;
    cp_pass pass = {0};
    between[0] = between[1] = 0;
    for (int32_t step = 0, turn = 0; !pass.is_last; turn ^= 1) {
        const cp_status status = cp_next_pass(spec, &step, &size, &pass);
        if (status) return status;
        cp_arena arena = {NULL, 0};
        run_pass(&pass, NULL, NULL, &arena);
        scratch = larger(scratch, arena.used);
        pixels = (uint64_t)size.height * (uint64_t)size.width;
        if (!pass.is_last) between[turn] = larger(between[turn], pixels * 3);
    }
    cp_arena whole = {NULL, ALIGNMENT + scratch};
    cp_take(&whole, between[0]);
    cp_take(&whole, between[1]);
    const uint64_t tensor_bytes = pixels * (uint64_t)(spec->channels * spec->element_bytes);
    if (larger(whole.used, tensor_bytes) > PTRDIFF_MAX) return CP_ERROR_TOO_LARGE;
    *needs = (cp_needs){size, (size_t)tensor_bytes, (size_t)whole.used};
    return CP_OK;
}

cp_status cp_measure(const cp_spec *spec, cp_size source, cp_needs *needs) {
    uint64_t between[2];
    const cp_status status = needs ? cp_check_spec(spec) : CP_ERROR_NULL;
    return status ? status : measure(spec, source, needs, between);
}

cp_status cp_measure_up_to(const cp_spec *spec, cp_size largest, cp_needs *needs) {
    const cp_status status = cp_measure(spec, largest, needs);
    for (int32_t height = 1; !status && height <= largest.height; height++) {
        for (int32_t width = 1; width <= largest.width; width++) {
            uint64_t between[2];
            cp_needs one;
            if (measure(spec, (cp_size){height, width}, &one, between)) continue; /* refused when it comes, too */
            needs->size =
                (cp_size){cp_max(needs->size.height, one.size.height), cp_max(needs->size.width, one.size.width)};
            needs->tensor_bytes = (size_t)larger(needs->tensor_bytes, one.tensor_bytes);
            needs->workspace_bytes = (size_t)larger(needs->workspace_bytes, one.workspace_bytes);
        }
    }
    return status;
}

cp_status cp_preprocess_window(const cp_spec *spec, const cp_image *image, int32_t top, int32_t left, cp_size size,
                               const cp_workspace *workspace, void *tensor, size_t tensor_bytes) {
    if (!workspace || !workspace->memory || !tensor) return CP_ERROR_NULL;
    const cp_loops *loops = loops_for(workspace->isa);
    uint64_t between[2];
    cp_needs needs;
    cp_status status = loops ? cp_check_spec(spec) : CP_ERROR_ISA;
    if (!status) status = cp_check_image(image);
    if (!status) status = measure(spec, size, &needs, between);
    if (status) return status;
    if (tensor_bytes < needs.tensor_bytes) return CP_ERROR_TENSOR_SIZE;
    if (workspace->bytes < needs.workspace_bytes) return CP_ERROR_WORKSPACE_SIZE;

    cp_arena whole = {(uint8_t *)workspace->memory + (ALIGNMENT - (uintptr_t)workspace->memory % ALIGNMENT), 0};
    uint8_t *images[2];
    for (int turn = 0; turn < 2; turn++) images[turn] = cp_take(&whole, between[turn]);
    uint8_t unchanged[3 * 256];
    for (int i = 0; between[0] && i < 3 * 256; i++) unchanged[i] = (uint8_t)i;
    const cp_spec plain_rgb = {.channels = 3, .source_channel = {0, 1, 2}, .element_bytes = 1, .table = unchanged};

    cp_image input = *image;
    cp_pass pass = {0};
    for (int32_t step = 0, turn = 0; !pass.is_last; turn ^= 1) {
        cp_next_pass(spec, &step, &size, &pass); /* measuring has found any error */
        const cp_sink sink = {pass.is_last ? spec : &plain_rgb, &pass, pass.is_last ? tensor : images[turn]};
        cp_arena scratch = whole;
        cp_source source;
        cp_open_source(&source, &input, top, left, &pass, loops);
        run_pass(&pass, &source, &sink, &scratch);
        input =
            (cp_image){.format = CP_FORMAT_RGB, .size = size, .planes = {images[turn]}, .strides = {size.width * 3}};
        top = left = 0;
    }
    return CP_OK;
}

cp_status cp_preprocess(const cp_spec *spec, const cp_image *image, const cp_workspace *workspace, void *tensor,
                        size_t tensor_bytes) {
    return image ? cp_preprocess_window(spec, image, 0, 0, image->size, workspace, tensor, tensor_bytes)
                 : CP_ERROR_NULL;
}

cp_status cp_crop_size(cp_box box, cp_size *size) {
    const double edges[] = {box.x1, box.y1, box.x2, box.y2};
    if (!size) return CP_ERROR_NULL;
    for (int i = 0; i < 4; i++)
        if (!(fabs(edges[i]) <= CP_LARGEST_SIDE)) return CP_ERROR_BOX;
    *size = (cp_size){(int32_t)(rint(box.y2) - rint(box.y1)), (int32_t)(rint(box.x2) - rint(box.x1))};
    return size->height > 0 && size->width > 0 ? CP_OK : CP_ERROR_BOX;
}

cp_status cp_preprocess_crop(const cp_spec *spec, const cp_image *image, cp_box box, const cp_workspace *workspace,
                             void *tensor, size_t tensor_bytes) {
    cp_size size;
    const cp_status status = cp_crop_size(box, &size);
    if (status) return status;
    return cp_preprocess_window(spec, image, (int32_t)rint(box.y1), (int32_t)rint(box.x1), size, workspace, tensor,
                                tensor_bytes);
}
