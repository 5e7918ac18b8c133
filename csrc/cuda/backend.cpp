// Runs the CUDA kernels on the tensors' device and on torch's current stream.
#include <ATen/Context.h>
#include <ATen/ops/zeros.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>

#include "../backends.h"
#include "launch.h"

namespace scarf::cuda {

void forward(const Problem& p, const at::Tensor& value) {
  const c10::cuda::CUDAGuard guard(value.device());
  C10_CUDA_CHECK(launch_forward(p, c10::cuda::getCurrentCUDAStream()));
}

at::Tensor backward(Problem p, const at::Tensor& value) {
  at::globalContext().alertNotDeterministic(
      "the CUDA backward pass of Scarf-DETR's deformable attention");
  const c10::cuda::CUDAGuard guard(value.device());
  const at::ScalarType real = at::promoteTypes(value.scalar_type(), at::kFloat);
  at::Tensor grad_value = at::zeros(value.sizes(), value.options().dtype(real));
  p.grad_value = grad_value.data_ptr();
  C10_CUDA_CHECK(launch_backward(p, c10::cuda::getCurrentCUDAStream()));
  return grad_value;
}

}  // namespace scarf::cuda
