/* Byte dot products with ARM's sdot, which an Orin's and a Raspberry Pi 5's cores have, and a Nano's lack. */
#include "cp_internal.h"

#ifdef CP_HAS_NEON_DOT
#include <arm_neon.h>

#if defined(__ARM_FEATURE_DOTPROD)
#define TARGET
#elif defined(__clang__)
#define TARGET __attribute__((target("dotprod")))
#else
#define TARGET __attribute__((target("arch=armv8.2-a+dotprod")))
#endif
#define LOOP TARGET static
#define INLINE TARGET __attribute__((always_inline)) static inline
#define LANES 4
#define WINDOW 32

typedef int32x4_t vector;

INLINE vector load(const uint32_t *from) { return vreinterpretq_s32_u32(vld1q_u32(from)); }
INLINE void store(uint32_t *to, vector value) { vst1q_u32(to, vreinterpretq_u32_s32(value)); }
INLINE vector splat(uint32_t word) { return vreinterpretq_s32_u32(vdupq_n_u32(word)); }
INLINE vector add(vector a, vector b) { return vaddq_s32(a, b); }
INLINE vector carry(vector lower, vector higher) { return vsraq_n_s32(higher, lower, 8); }

INLINE vector dot(vector sums, vector pixels, vector weights) {
    return vdotq_s32(sums, vreinterpretq_s8_s32(pixels), vreinterpretq_s8_s32(weights));
}

INLINE vector neighbours(const uint8_t *window, vector places, int is_narrow) {
    const uint8x16_t index = vreinterpretq_u8_s32(places);
    return vreinterpretq_s32_u8(is_narrow ? vqtbl1q_u8(vld1q_u8(window), index)
                                          : vqtbl2q_u8(vld1q_u8_x2(window), index));
}

/* The saturating shift clamps the level as it moves it to the top byte, and the older rows go in below. */
INLINE vector push(vector total, vector older) { return vsriq_n_s32(vqshlq_n_s32(total, 24 - 6), older, 8); }

INLINE void store_levels(uint8_t *to, const vector totals[4]) {
    const int16x8_t front = vqshrn_high_n_s32(vqshrn_n_s32(totals[0], 6), totals[1], 6);
    const int16x8_t back = vqshrn_high_n_s32(vqshrn_n_s32(totals[2], 6), totals[3], 6);
    vst1q_u8(to, veorq_u8(vreinterpretq_u8_s8(vqmovn_high_s16(vqmovn_s16(front), back)), vdupq_n_u8(0x80)));
}

#include "dot_loops.h"

const cp_dot_loops cp_neon_dots = {.lanes = LANES, .window = WINDOW, .flip = 0x80, .across = across, .down = down};

#endif
