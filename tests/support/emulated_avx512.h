/* AVX-512's intrinsics in portable C, by SIMDe, for testing csrc/core/avx512.c on a CPU that lacks them. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* Debian 12's SIMDe lacks these two. */
#ifndef _mm512_srai_epi32
typedef int32_t signed_words __attribute__((vector_size(64)));
typedef uint8_t low_bytes __attribute__((vector_size(16)));
#define _mm512_srai_epi32(a, count) ((__m512i)((signed_words)(a) >> (count)))
#define _mm512_cvtepi32_epi8(a) ((__m128i) __builtin_convertvector((signed_words)(a), low_bytes))
#endif
