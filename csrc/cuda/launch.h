// The CUDA kernels' interface. Neither it nor they need torch, so bare nvcc compiles them.
#pragma once

#include <cuda_runtime.h>

#include "../problem.h"

namespace scarf::cuda {

// Both queue one kernel, and neither waits for the device. No dimension may be 0.
cudaError_t launch_forward(const Problem& problem, cudaStream_t stream);
// Adds to grad_value, which holds Reals whatever the value's type, and must start at zero.
cudaError_t launch_backward(const Problem& problem, cudaStream_t stream);

}  // namespace scarf::cuda
