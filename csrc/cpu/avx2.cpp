// The kernels for AVX2. Shared headers come before the pragma, so they stay portable code.
#include "kernels.h"

#ifdef SCARF_X86
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,bmi"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma,bmi")
#endif

namespace scarf::cpu::avx2 {
constexpr int kVectorBytes = 32;
#include "kernels_impl.h"
#include "mlp_impl.h"
}  // namespace scarf::cpu::avx2

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
