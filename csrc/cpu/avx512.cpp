// The kernels for AVX-512. Shared headers come before the pragma, so they stay portable code.
#include "kernels.h"

#ifdef SCARF_X86
#ifdef __clang__
#pragma clang attribute push( \
    __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma,bmi"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl,fma,bmi")
#endif

namespace scarf::cpu::avx512 {
constexpr int kVectorBytes = 64;
#include "kernels_impl.h"
#include "mlp_impl.h"
}  // namespace scarf::cpu::avx512

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
