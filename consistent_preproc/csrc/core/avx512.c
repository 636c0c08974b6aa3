/* Byte dot products with AVX-512's VNNI, and VBMI's shuffles across a whole vector. */
#include "cp_internal.h"

#ifdef CP_HAS_AVX512

#ifdef CP_EMULATES_AVX512 /* for tests on a CPU that lacks it, with a header that stands in for the intrinsics */
#include CP_EMULATES_AVX512
#define TARGET
#else
#include <immintrin.h>
#define TARGET __attribute__((target("avx512f,avx512bw,avx512vbmi,avx512vnni")))
#endif
#define LOOP TARGET static
#define INLINE TARGET __attribute__((always_inline)) static inline
#define LANES 16
#define WINDOW 128

typedef __m512i vector;

INLINE vector load(const void *from) { return _mm512_loadu_si512(from); }
INLINE void store(void *to, vector value) { _mm512_storeu_si512(to, value); }
INLINE vector splat(uint32_t word) { return _mm512_set1_epi32((int)word); }
INLINE vector add(vector a, vector b) { return _mm512_add_epi32(a, b); }
INLINE vector carry(vector lower, vector higher) { return add(_mm512_srai_epi32(lower, 8), higher); }
INLINE vector dot(vector sums, vector pixels, vector weights) { return _mm512_dpbusd_epi32(sums, pixels, weights); }

INLINE vector neighbours(const uint8_t *window, vector places, int is_narrow) {
    return is_narrow ? _mm512_permutexvar_epi8(places, load(window))
                     : _mm512_permutex2var_epi8(load(window), places, load(window + 64));
}

INLINE vector level_of(vector total) {
    return _mm512_min_epi32(_mm512_max_epi32(_mm512_srai_epi32(total, 6), splat(0)), splat(255));
}

INLINE vector push(vector total, vector older) {
    return _mm512_or_si512(_mm512_slli_epi32(level_of(total), 24), _mm512_srli_epi32(older, 8));
}

INLINE void store_levels(uint8_t *to, const vector totals[1]) {
    _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8(level_of(totals[0])));
}

#include "dot_loops.h"

const cp_dot_loops cp_avx512_dots = {.lanes = LANES, .window = WINDOW, .flip = 0, .across = across, .down = down};

#endif
