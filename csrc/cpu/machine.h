// This processor's instruction set, and torch's threads.
#pragma once

#include <ATen/Parallel.h>
#include <ATen/Version.h>

#include "kernels.h"

namespace scarf::cpu {

struct InstructionSet {
  const char* name;
  Kernels (*kernels)(const Problem&);
  MlpKernels (*mlp_kernels)();
};

// Torch's own choice, which the variable ATEN_CPU_CAPABILITY can lower.
inline const InstructionSet& chosen() {
  static const InstructionSet set = []() -> InstructionSet {
#ifdef SCARF_X86
    const std::string best = at::get_cpu_capability();
    if (best == "AVX512") return {"avx512", avx512::kernels, avx512::mlp_kernels};
    if (best == "AVX2") return {"avx2", avx2::kernels, avx2::mlp_kernels};
#endif
    return {"portable", portable::kernels, portable::mlp_kernels};
  }();
  return set;
}

template <class Task>
void in_parallel(int64_t count, const Task& task) {
  at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) task(i);
  });
}

}  // namespace scarf::cpu
