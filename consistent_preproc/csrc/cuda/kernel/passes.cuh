// The passes around the main one. They only move pixels, so a pixel is followed back through them to where it came
// from.
#pragma once

enum { NO_PASS = -1 };

struct place {
    int32_t y, x;
    int32_t padded_by; // the last pass that has padding here, or NO_PASS
};

// From a place in the output of pass `index` to one among the pixels that it keeps. Padding gets the nearest of them.
static inline place among_kept(const cp_pass *passes, int32_t index, place at) {
    const cp_pass &pass = passes[index];
    const cp_axis &rows = pass.axis[0], &columns = pass.axis[1];
    if (pass.border) {
        at.y = cp_shown_at((cp_border)pass.border, &rows, at.y);
        at.x = cp_shown_at((cp_border)pass.border, &columns, at.x);
    }
    const int32_t y = cp_clamp(at.y - rows.before, 0, rows.kept - 1);
    const int32_t x = cp_clamp(at.x - columns.before, 0, columns.kept - 1);
    const bool is_padding = y != at.y - rows.before || x != at.x - columns.before;
    return {y, x, is_padding && at.padded_by == NO_PASS ? index : at.padded_by};
}

// From a place among the pixels that pass `index` reads to one among those that the earlier pass `goal` keeps.
static inline place followed_back(const cp_pass *passes, int32_t index, int32_t goal, place at) {
    ROLLED for (; index > goal; index--) {
        at.y += passes[index].axis[0].skip;
        at.x += passes[index].axis[1].skip;
        at = among_kept(passes, index - 1, at);
    }
    return at;
}

static inline color fill_of(const cp_pass &pass) { return {pass.fill[0], pass.fill[1], pass.fill[2]}; }

// What the passes from `first` to `last` make of a colour.
static inline color through_grays(const cp_pass *passes, int32_t first, int32_t last, color pixel) {
    ROLLED for (int32_t index = first; index <= last; index++) {
        if (passes[index].gray)
            pixel.r = pixel.g = pixel.b = cp_gray_of((cp_formula)passes[index].gray, pixel.r, pixel.g, pixel.b);
    }
    return pixel;
}

// The main pass's input, if that is the first pass, makes nothing gray, and reads only inside an RGB or YUV frame.
struct plain_source {
    const cp_gpu_frame &frame;
    int32_t top, left;

    plain_source(const cp_gpu_frame &frame, const cp_job &job)
        : frame(frame), top(job.top + job.passes[0].axis[0].skip), left(job.left + job.passes[0].axis[1].skip) {}

    color operator()(int32_t y, int32_t x) const { return rgb_or_yuv_at(frame, top + y, left + x); }
};

// The same in any case.
struct any_source : plain_source {
    const cp_pass *passes;
    int32_t main_pass;

    any_source(const cp_gpu_frame &frame, const cp_job &job)
        : plain_source(frame, job), passes(job.passes), main_pass(job.main_pass) {}

    color operator()(int32_t y, int32_t x) const {
        const place at = followed_back(passes, main_pass, 0, {y, x, NO_PASS});
        const color pixel =
            at.padded_by == NO_PASS ? color_at(frame, top + at.y, left + at.x) : fill_of(passes[at.padded_by]);
        return through_grays(passes, at.padded_by + 1, main_pass, pixel);
    }
};
