/* Choosing between the copies of a cpu*.c file, which is compiled once for each instruction set.
 *
 * That file defines ISA_NAME(gelu_cpu). A header says ISA_DECLARE(gelu_cpu), and op.c says
 * ISA_DISPATCHER(gelu_cpu) to define the gelu_cpu() that picks a copy by call->isa. */
#ifndef GPUD_SIMD_ISA_H
#define GPUD_SIMD_ISA_H

#include <gpud/pack.h>

#define ISA_PASTE_(name, suffix) name##_##suffix
#define ISA_PASTE(name, suffix) ISA_PASTE_(name, suffix)
#define ISA_NAME(name) ISA_PASTE(name, ISA_SUFFIX)

#define ISA_DECLARE(name) gpud_callback name##_baseline, name##_avx2, name##_avx512

/* The address of the copy of `name` for an instruction set. A quick build has only one. */
#if defined(ISA_ONLY)
#define ISA_CHOOSE(isa, name) ((void)(isa), &ISA_PASTE(name, ISA_ONLY))
#elif defined(__x86_64__)
#define ISA_CHOOSE(isa, name)                  \
    ((isa) >= GPUD_ISA_AVX512 ? &name##_avx512 \
     : (isa) == GPUD_ISA_AVX2 ? &name##_avx2   \
                              : &name##_baseline)
#else
#define ISA_CHOOSE(isa, name) ((void)(isa), &name##_baseline)
#endif

#define ISA_DISPATCHER(name)                      \
    static gpud_status name(gpud_call *call) {    \
        return ISA_CHOOSE(call->isa, name)(call); \
    }

#endif
