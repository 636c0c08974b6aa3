// Pillow's and torch's filters, which round to bytes between the axes. Neighbouring outputs need the same results of
// the first axis, so the threads of a tile compute those together, as many lines at a time as shared memory holds.
#pragma once

enum { TILE_THREADS = CP_TILE_WIDTH * CP_TILE_HEIGHT, SHARED_PIXELS = 6 * TILE_THREADS };

__shared__ uint32_t shared_pixels[SHARED_PIXELS];
__shared__ int32_t shared_firsts[CP_TILE_WIDTH], shared_ends[CP_TILE_WIDTH];

// The integer taps of one output.
struct whole_taps {
    int32_t first, end;
    const int16_t *low, *high;

    whole_taps(const cp_taps &taps, int32_t output) {
        const int64_t start = (int64_t)output * taps.width;
        first = __ldg(taps.first + output);
        end = first + __ldg(taps.count + output);
        low = taps.low + start;
        high = taps.high ? taps.high + start : nullptr;
    }

    int32_t weight(int32_t pixel) const {
        return __ldg(low + (pixel - first)) + (high ? __ldg(high + (pixel - first)) * (1 << CP_LIMB_BITS) : 0);
    }
};

// Every thread of the tile must call this. A line is a row of the source if the first axis is across, else a column.
template <class Source>
color in_two_passes(const Source &source, const cp_filter &filter, int32_t y, int32_t x) {
    const bool is_down_first = filter.vertical_first;
    const cp_taps &first_axis = is_down_first ? filter.down : filter.across;
    const cp_taps &second_axis = is_down_first ? filter.across : filter.down;
    const whole_taps along(first_axis, is_down_first ? y : x), lines(second_axis, is_down_first ? x : y);
    // The threads that have the same output on the first axis are a team, whose members share out the lines.
    const int32_t team = is_down_first ? threadIdx.y : threadIdx.x, member = is_down_first ? threadIdx.x : threadIdx.y;
    const int32_t members = is_down_first ? CP_TILE_WIDTH : CP_TILE_HEIGHT;
    const int32_t room = members * (SHARED_PIXELS / TILE_THREADS);
    // Either way, threads that run side by side use neighbouring words.
    uint32_t *const results = shared_pixels + (is_down_first ? team * room : team);
    const int32_t step = is_down_first ? 1 : CP_TILE_WIDTH;

    if (team == 0) shared_firsts[member] = lines.first, shared_ends[member] = lines.end;
    __syncthreads();
    int32_t first = lines.first, end = lines.end;
    ROLLED for (int32_t other = 0; other < members; other++) {
        first = cp_min(first, shared_firsts[other]);
        end = cp_max(end, shared_ends[other]);
    }

    color total = {0, 0, 0};
    ROLLED for (int32_t start = first; start < end; start += room) {
        const int32_t stop = cp_min(start + room, end);
        ROLLED for (int32_t line = start + member; line < stop; line += members) {
            color sum = {0, 0, 0};
            ROLLED for (int32_t at = along.first; at < along.end; at++) {
                sum = sum + source(is_down_first ? at : line, is_down_first ? line : at) * along.weight(at);
            }
            const color bytes = round_to_bytes(sum, first_axis.bits);
            results[(line - start) * step] = bytes.r | bytes.g << 8 | bytes.b << 16;
        }
        __syncthreads();
        ROLLED for (int32_t line = cp_max(lines.first, start); line < cp_min(lines.end, stop); line++) {
            const int32_t packed = results[(line - start) * step];
            total = total + color{packed & 255, packed >> 8 & 255, packed >> 16} * lines.weight(line);
        }
        __syncthreads();
    }
    return round_to_bytes(total, second_axis.bits);
}
