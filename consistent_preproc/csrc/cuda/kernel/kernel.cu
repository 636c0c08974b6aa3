// From a frame to tensors in one launch: a thread for each output pixel, and a layer of blocks for each job.
// scripts/build-ptx compiles this to ../kernel.ptx, which is what runs. Every function here is a device function.
#include "../cp_launch.h"

// Unrolled, the loops around a source's pixels make a kernel that takes the driver ten seconds to load.
#define ROLLED _Pragma("unroll 1")

// Each needs those before it.
#include "triple.cuh"
#include "frame.cuh"
#include "passes.cuh"
#include "two_pass.cuh"
#include "direct.cuh"
#include "warp.cuh"

// What the main pass gives: bytes, or floats if it keeps them.
struct result {
    color bytes;
    reals floats;
};

template <class Source> result main_pass_at(const Source &source, const cp_job &job, const cp_spec &form, place at) {
    const cp_pass &pass = job.passes[job.main_pass];
    const cp_filter &filter = *job.filter;
    const int32_t y = at.y, x = at.x;
    if (pass.kernel.filter && filter.arithmetic == CP_ROUND_EACH_PASS) return {in_two_passes(source, filter, y, x)};
    if (at.padded_by != NO_PASS) return {}; // but above, such a thread still helps the others
    if (pass.warp.kernel) return {warped(source, pass, y, x)};
    if (!pass.kernel.filter) return {source(y, x)};
    switch (filter.arithmetic) {
    case CP_PICK: return {source(under_tap(filter.down, y, 0), under_tap(filter.across, x, 0))};
    case CP_TRUNCATE_ROWS: return {truncating_rows(source, filter, y, x)};
    case CP_ROUND_ONCE:
    case CP_BLOCK_MEAN: return {rounding_once(source, filter, y, x)};
    case CP_FLOAT_SUM:
    case CP_EACH_AXIS:
    case CP_FOUR_CORNERS:
    case CP_INTERPOLATE: {
        const reals floats = in_floats(source, filter, form, pass.keeps_floats, y, x);
        return {nearest_bytes(floats), floats};
    }
    case CP_ROUND_EACH_PASS: break;
    }
    return {};
}

// The bits of an element, from a float that a resize has kept.
static inline uint32_t finished(const cp_floats &floats, int channel, float value) {
#pragma unroll
    for (int i = 0; i < 3; i++) {
        if (i >= floats.operation_count) break;
        const int32_t name = floats.operations[i].name;
        const float by = floats.operations[i].by[channel];
        value = name == CP_OPERATOR_MULTIPLY ? value * by : name == CP_OPERATOR_DIVIDE ? value / by : value - by;
    }
    if (floats.dtype == CP_DTYPE_FLOAT32) return __float_as_uint(value);
    if (floats.dtype == CP_DTYPE_FLOAT16) return cp_as_float16(value);
    return cp_quantized(&floats, value, floats.dtype == CP_DTYPE_INT8 ? -128 : 0);
}

// The same from a byte.
static inline uint32_t looked_up(const cp_spec &form, int channel, int32_t level) {
    const int32_t index = 256 * channel + level;
    if (form.element_bytes == 4) return __ldg((const uint32_t *)form.table + index);
    if (form.element_bytes == 2) return __ldg((const uint16_t *)form.table + index);
    return __ldg((const uint8_t *)form.table + index);
}

static inline void store(const cp_launch &launch, int channel, int32_t y, int32_t x, uint32_t bits) {
    const cp_spec &form = launch.form;
    const int64_t pixels = (int64_t)launch.slot.height * launch.slot.width, pixel = (int64_t)y * launch.slot.width + x;
    const int64_t in_slot = form.planar ? channel * pixels + pixel : pixel * form.channels + channel;
    const int64_t index = blockIdx.z * pixels * form.channels + in_slot;
    if (form.element_bytes == 4)
        ((uint32_t *)launch.tensors)[index] = bits;
    else if (form.element_bytes == 2)
        ((uint16_t *)launch.tensors)[index] = (uint16_t)bits;
    else
        launch.tensors[index] = (uint8_t)bits;
}

template <class Source> void write_pixel(const cp_launch &launch) {
    const cp_job job = launch.jobs[blockIdx.z];
    const cp_spec &form = launch.form;
    const int32_t y = blockIdx.y * CP_TILE_HEIGHT + threadIdx.y, x = blockIdx.x * CP_TILE_WIDTH + threadIdx.x;
    const int32_t last = job.pass_count - 1;
    const place at = followed_back(job.passes, last, job.main_pass, among_kept(job.passes, last, {y, x, NO_PASS}));
    const result made = main_pass_at(Source(launch.frame, job), job, form, at);
    if (y >= launch.slot.height || x >= launch.slot.width) return;

    const cp_pass &final_pass = job.passes[last];
    const bool is_blank = y >= final_pass.axis[0].output || x >= final_pass.axis[1].output;
    const bool is_padding = at.padded_by != NO_PASS;
    const bool has_tensor_fill = at.padded_by == last && final_pass.fills_tensor;
    const bool has_floats = !is_padding && final_pass.keeps_floats;
    const color pixel = is_padding ? fill_of(job.passes[at.padded_by]) : made.bytes;
    const color levels = through_grays(job.passes, cp_max(at.padded_by, job.main_pass) + 1, last, pixel);
#pragma unroll
    for (int channel = 0; channel < 3; channel++) {
        if (channel >= form.channels) break;
        const uint32_t bits = is_blank          ? launch.blank
                              : has_tensor_fill ? job.tensor_fill
                              : has_floats      ? finished(form.floats, channel, made.floats[channel])
                                                : looked_up(form, channel, levels[form.source_channel[channel]]);
        store(launch, channel, y, x, bits);
    }
}

// The usual case has an entry of its own, which needs fewer registers. The bounds keep both from spilling any.
#define ENTRY extern "C" __global__ void __launch_bounds__(TILE_THREADS, 2)
ENTRY cp_from_plain_source(const cp_launch launch) { write_pixel<plain_source>(launch); }
ENTRY cp_from_any_source(const cp_launch launch) { write_pixel<any_source>(launch); }
