/* Which instruction sets this CPU and this build have. */
#include "cp_internal.h"

#if defined(CP_HAS_NEON_DOT) && !defined(__ARM_FEATURE_DOTPROD)
#include <sys/auxv.h>
#define HWCAP_DOT_PRODUCTS (1ul << 20)
#endif

#ifdef CP_HAS_AVX2
#include <cpuid.h>

/* Asked directly, since __builtin_cpu_supports needs the compiler's own library, which in some cross-compilers also
 * replaces the system's sin and memcpy. */
typedef enum { NOT_ASKED, NEITHER, WITH_AVX2, WITH_AVX512 } x86_level;

static int has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static x86_level ask_cpu(void) {
    enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xE6 }; /* the registers that the operating system keeps for each thread */
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_FMA | bit_F16C)) return NEITHER;
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!has_all(saved, SAVES_YMM) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2)) return NEITHER;
#if defined(CP_EMULATES_AVX512)
    return WITH_AVX512;
#elif defined(CP_HAS_AVX512)
    const int has_dots = has_all(b, bit_AVX512F | bit_AVX512BW) && has_all(c, bit_AVX512VBMI | bit_AVX512VNNI);
    return has_dots && has_all(saved, SAVES_ZMM) ? WITH_AVX512 : WITH_AVX2;
#else
    return WITH_AVX2;
#endif
}

/* In a virtual machine, asking takes as long as a small resize. */
static x86_level level_of_cpu(void) {
    static x86_level known;
    if (!__atomic_load_n(&known, __ATOMIC_RELAXED)) __atomic_store_n(&known, ask_cpu(), __ATOMIC_RELAXED);
    return __atomic_load_n(&known, __ATOMIC_RELAXED);
}

static int has_avx2(void) { return level_of_cpu() >= WITH_AVX2; }
#endif

#ifdef CP_HAS_AVX512
static int has_avx512(void) { return level_of_cpu() >= WITH_AVX512; }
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
