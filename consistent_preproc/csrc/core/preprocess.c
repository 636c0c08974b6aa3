/* The entry points that take any size: each makes a plan at the start of the workspace, and runs it in the rest. */
#include <math.h>

#include "cp_internal.h"

const char *cp_status_message(cp_status status) {
    switch (status) {
    case CP_OK: return "no error";
    case CP_ERROR_NULL: return "a pointer that is needed is NULL";
    case CP_ERROR_SPEC: return "the spec has a value out of range; export it again";
    case CP_ERROR_IMAGE:
        return "the image has an unknown format, a size that its format can't have, or a stride shorter than a row";
    case CP_ERROR_BOX: return "the box is empty once rounded to pixels, or has an edge that is not a usable number";
    case CP_ERROR_NOTHING_LEFT: return "a step of the spec leaves nothing of an image this small";
    case CP_ERROR_TOO_LARGE: return "the image, or the result of a step, is too large";
    case CP_ERROR_TENSOR_SIZE: return "the tensor is smaller than cp_measure says that it must be";
    case CP_ERROR_WORKSPACE_SIZE: return "the workspace is smaller than cp_measure says that it must be";
    case CP_ERROR_ISA: return "this CPU or this build lacks the instruction set that was asked for";
    case CP_ERROR_PLAN_SIZE: return "the memory for the plan is smaller than cp_measure_plan says that it must be";
    case CP_ERROR_OTHER_SIZE: return "the image does not have the size that the plan was made for";
    case CP_ERROR_MATRIX: return "the warp's matrix has no inverse";
    case CP_ERROR_NOT_IN_SPEC: return "the spec has no warp, box rule or 16-bit window for this call";
    case CP_ERROR_UNEQUAL_SIZES: return "the boxes give tensors of unequal size; run them one by one";
    case CP_ERROR_NOT_ON_THE_GPU: return "the GPU can't use the memory of the image or of the tensor";
    case CP_ERROR_CUDA: return "CUDA can't be used; cp_cuda_message says why";
    case CP_ERROR_GPU_DIFFERS: return "this GPU gives other bytes than the CPU";
    case CP_ERROR_YUV:
        return "the YUV image names no matrix and range; set its field yuv to the camera's: CP_YUV_BT601_LIMITED, "
               "CP_YUV_BT601_FULL, CP_YUV_BT709_LIMITED or CP_YUV_BT709_FULL";
    case CP_ERROR_CAPTURING:
        return "a CUDA graph is being captured, and a replay would read plans that have been replaced since; "
               "preprocess outside the graph, into its input buffer, and then launch the graph on the same stream";
    case CP_ERROR_OUTPUTS: return "the outputs are not those of one image from this head's model, or one is not finite";
    case CP_ERROR_ROOM: return "more boxes are over the threshold than there is room for; see cp_most_objects";
    }
    return "unknown status";
}

static cp_status measure(const cp_spec *spec, cp_size source, const cp_matrix *given, cp_needs *needs) {
    size_t plan_bytes;
    const cp_status status = cp_measure_parts(spec, source, given, &plan_bytes, needs);
    if (!status) needs->workspace_bytes += plan_bytes;
    return status;
}

cp_status cp_measure(const cp_spec *spec, cp_size source, cp_needs *needs) {
    const cp_status status = needs ? cp_check_spec(spec) : CP_ERROR_NULL;
    return status ? status : measure(spec, source, NULL, needs);
}

cp_status cp_measure_up_to(const cp_spec *spec, cp_size largest, cp_needs *needs) {
    const cp_status status = cp_measure(spec, largest, needs);
    for (int32_t height = 1; !status && height <= largest.height; height++) {
        for (int32_t width = 1; width <= largest.width; width++) {
            cp_needs one;
            if (measure(spec, (cp_size){height, width}, NULL, &one)) continue; /* refused when it comes, too */
            needs->size.height = cp_max(needs->size.height, one.size.height);
            needs->size.width = cp_max(needs->size.width, one.size.width);
            if (one.tensor_bytes > needs->tensor_bytes) needs->tensor_bytes = one.tensor_bytes;
            if (one.workspace_bytes > needs->workspace_bytes) needs->workspace_bytes = one.workspace_bytes;
        }
    }
    return status;
}

static cp_status plan_and_run(const cp_spec *spec, const cp_image *image, int32_t top, int32_t left, cp_size size,
                              const cp_matrix *given, const cp_workspace *workspace, void *tensor,
                              size_t tensor_bytes) {
    if (!workspace || !workspace->memory || !tensor) return CP_ERROR_NULL;
    size_t plan_bytes;
    cp_needs to_run;
    cp_status status = cp_isa_name(workspace->isa) ? cp_check_spec(spec) : CP_ERROR_ISA;
    if (!status) status = cp_check_image(image);
    if (!status) status = cp_measure_parts(spec, size, given, &plan_bytes, &to_run);
    if (status) return status;
    if (tensor_bytes < to_run.tensor_bytes) return CP_ERROR_TENSOR_SIZE;
    if (workspace->bytes < plan_bytes + to_run.workspace_bytes) return CP_ERROR_WORKSPACE_SIZE;

    const cp_plan *plan;
    const cp_workspace rest = {(uint8_t *)workspace->memory + plan_bytes, to_run.workspace_bytes, workspace->isa};
    status = cp_fill_plan(spec, size, given, workspace->memory, &plan);
    return status ? status : cp_run_window(plan, image, top, left, &rest, tensor, tensor_bytes);
}

cp_status cp_preprocess(const cp_spec *spec, const cp_image *image, const cp_workspace *workspace, void *tensor,
                        size_t tensor_bytes) {
    return image ? plan_and_run(spec, image, 0, 0, image->size, NULL, workspace, tensor, tensor_bytes) : CP_ERROR_NULL;
}

static cp_status check_warp(const cp_spec *spec) {
    const cp_status status = cp_check_spec(spec);
    return status ? status : cp_has_warp(spec) ? CP_OK : CP_ERROR_NOT_IN_SPEC;
}

cp_status cp_measure_warp(const cp_spec *spec, cp_needs *needs) {
    const cp_matrix any = {{{1, 0, 0}, {0, 1, 0}}, 0};
    const cp_status status = needs ? check_warp(spec) : CP_ERROR_NULL;
    return status ? status : measure(spec, (cp_size){1, 1}, &any, needs);
}

cp_status cp_preprocess_warp(const cp_spec *spec, const cp_image *image, const cp_matrix *matrix,
                             const cp_workspace *workspace, void *tensor, size_t tensor_bytes) {
    const cp_status status = image && matrix ? check_warp(spec) : CP_ERROR_NULL;
    return status ? status : plan_and_run(spec, image, 0, 0, image->size, matrix, workspace, tensor, tensor_bytes);
}

cp_status cp_box_matrix(const cp_spec *spec, cp_box box, cp_matrix *matrix) {
    const cp_status status = matrix ? check_warp(spec) : CP_ERROR_NULL;
    if (status) return status;
    const cp_warp *warp = &spec->steps[0].warp;
    return warp->by == CP_BY_BOX ? cp_matrix_of_box(warp, box, matrix) : CP_ERROR_NOT_IN_SPEC;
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
    cp_matrix matrix;
    cp_status status = cp_box_matrix(spec, box, &matrix);
    if (status != CP_ERROR_NOT_IN_SPEC)
        return status ? status : cp_preprocess_warp(spec, image, &matrix, workspace, tensor, tensor_bytes);
    cp_size size;
    status = cp_crop_size(box, &size);
    if (status) return status;
    return plan_and_run(spec, image, (int32_t)rint(box.y1), (int32_t)rint(box.x1), size, NULL, workspace, tensor,
                        tensor_bytes);
}
