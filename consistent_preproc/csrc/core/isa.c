/* Which instruction sets this CPU and this build have. */
#include "cp_internal.h"

#if defined(CP_HAS_NEON_DOT) && !defined(__ARM_FEATURE_DOTPROD)
#include <sys/auxv.h>
#define HWCAP_DOT_PRODUCTS (1ul << 20)
#endif

#ifdef CP_HAS_AVX2
/* Every CPU with these two has F16C too, which older compilers can't ask for. */
static int has_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
#endif

#ifdef CP_HAS_AVX512
static int has_avx512(void) {
#ifdef CP_EMULATES_AVX512
    return has_avx2();
#else
    return has_avx2() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vbmi") &&
           __builtin_cpu_supports("avx512vnni");
#endif
}
#endif

#ifdef CP_HAS_NEON_DOT
static int has_neon_dot(void) {
#ifdef __ARM_FEATURE_DOTPROD
    return 1;
#else
    return (getauxval(AT_HWCAP) & HWCAP_DOT_PRODUCTS) != 0;
#endif
}
#endif

static int always(void) { return 1; }

/* The fastest come first. */
static const struct {
    cp_isa isa;
    int (*can_run)(void);
    cp_instruction_set set;
} BUILT[] = {
#ifdef CP_HAS_AVX512
    {CP_ISA_AVX512, has_avx512, {"avx512", &cp_avx2_loops, &cp_avx512_dots}},
#endif
#ifdef CP_HAS_AVX2
    {CP_ISA_AVX2, has_avx2, {"avx2", &cp_avx2_loops, NULL}},
#endif
#ifdef CP_HAS_NEON_DOT
    {CP_ISA_NEON_DOT, has_neon_dot, {"neon-dot", &cp_neon_loops, &cp_neon_dots}},
#endif
#ifdef CP_HAS_NEON
    {CP_ISA_NEON, always, {"neon", &cp_neon_loops, NULL}},
#endif
    {CP_ISA_SCALAR, always, {"scalar", &cp_scalar_loops, NULL}},
};

const cp_instruction_set *cp_choose_isa(cp_isa isa) {
    for (size_t i = 0; i < sizeof BUILT / sizeof *BUILT; i++)
        if ((isa == CP_ISA_BEST || isa == BUILT[i].isa) && BUILT[i].can_run()) return &BUILT[i].set;
    return NULL;
}

const char *cp_isa_name(cp_isa isa) {
    const cp_instruction_set *set = cp_choose_isa(isa);
    return set ? set->name : NULL;
}
