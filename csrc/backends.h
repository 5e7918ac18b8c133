// What a device provides to ops.cpp. The Problem is checked, and no dimension of it is 0.
#pragma once

#include <ATen/core/Tensor.h>

#include "problem.h"

namespace scarf {

// forward() fills the output. backward() fills grad_offsets and grad_scores, and returns
// grad_value in any floating-point type.
namespace cpu {
void forward(const Problem& problem, const at::Tensor& value);
at::Tensor backward(Problem problem, const at::Tensor& value);

at::Tensor empty(at::IntArrayRef sizes, const at::TensorOptions& options);
const char* instruction_set();
}  // namespace cpu

namespace cuda {
void forward(const Problem& problem, const at::Tensor& value);
at::Tensor backward(Problem problem, const at::Tensor& value);
}  // namespace cuda

#ifdef SCARF_WITH_CUDA
namespace gpu = cuda;
#else
namespace gpu = cpu;  // never called: no operator is registered for a GPU
#endif

}  // namespace scarf
