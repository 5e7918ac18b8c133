// relu_mlp: checks the arguments, lays the weights out for the kernels, and shares out the rows.
// Its meaning is documented in scarf_detr/ops/mlp.py.
#include <ATen/ops/empty_like.h>
#include <ATen/ops/zeros.h>
#include <torch/library.h>

#include <tuple>

#include "machine.h"

namespace scarf::cpu {
namespace {

using at::Tensor;
constexpr int64_t kWidestPiece = 128, kRowsWorthAThread = 120;

const float* numbers(const Tensor& tensor) { return tensor.const_data_ptr<float>(); }

class Call {
 public:
  const MlpKernels kernels = chosen().mlp_kernels();
  Mlp p{};

  Call(const Tensor& input, const Tensor& weight1, const Tensor& bias1, const Tensor& weight2,
       const Tensor& bias2)
      : input_(input.contiguous()), bias1_(bias1.contiguous()), bias2_(bias2.contiguous()) {
    const int64_t c = bias2.numel(), h = bias1.numel();
    TORCH_CHECK_VALUE(
        input.dim() == 2 && input.size(1) == c && weight1.sizes() == at::IntArrayRef({h, c}) &&
            weight2.sizes() == at::IntArrayRef({c, h}) && c > 0 && h > 0 && c < (1 << 20) &&
            c % kWidestPiece == 0 && h % Mlp::kUnits == 0,
        "expected (N, C) rows, and (H, C) and (C, H) weights with their biases, where ",
        kWidestPiece, " divides C and ", Mlp::kUnits, " divides H; but got ", input.sizes(), ", ",
        weight1.sizes(), " and ", weight2.sizes());
    p.channels = c, p.units = h;
    strips1_ = strips(weight1);
    output = at::empty_like(input_);
    p.input = numbers(input_), p.strips1 = numbers(strips1_), p.output = output.data_ptr<float>();
    p.bias1 = numbers(bias1_), p.bias2 = numbers(bias2_);
    threads = std::clamp<int64_t>(input.size(0) / kRowsWorthAThread, 1, at::get_num_threads());
  }

  // The two layouts of a (units, channels) matrix, and the way back from the second.
  Tensor strips(const Tensor& weight) const {
    return weight.unflatten(0, {-1, kernels.strip}).transpose(1, 2).contiguous();
  }
  Tensor panels(const Tensor& weight) const {
    const Tensor parts = weight.unflatten(1, {-1, kernels.piece}).unflatten(0, {-1, Mlp::kUnits});
    return parts.transpose(1, 2).contiguous();
  }
  Tensor matrix(const Tensor& panels) const {
    const Tensor parts = panels.view({-1, p.channels / kernels.piece, Mlp::kUnits, kernels.piece});
    return parts.transpose(1, 2).reshape({p.units, p.channels});
  }

  // Calls task(thread, first row, end). The cuts depend only on the sizes and the thread count.
  template <class Task>
  void share_out(const Task& task) const {
    const int64_t rows = input_.size(0);
    in_parallel(threads, [&](int64_t t) { task(t, rows * t / threads, rows * (t + 1) / threads); });
  }

  Tensor output;
  int64_t threads;

 private:
  Tensor input_, bias1_, bias2_, strips1_;
};

Tensor forward(const Tensor& input, const Tensor& weight1, const Tensor& bias1,
               const Tensor& weight2, const Tensor& bias2) {
  Call call(input, weight1, bias1, weight2, bias2);
  const Tensor panels = call.panels(weight2.t());
  call.p.panels = numbers(panels);
  call.share_out(
      [&](int64_t, int64_t begin, int64_t end) { call.kernels.forward(call.p, begin, end); });
  return call.output;
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> backward(const Tensor& grad, const Tensor& input,
                                                            const Tensor& weight1,
                                                            const Tensor& bias1,
                                                            const Tensor& weight2,
                                                            const Tensor& bias2) {
  Call call(input, weight1, bias1, weight2, bias2);
  TORCH_CHECK_VALUE(grad.sizes() == input.sizes(), "the gradient has shape ", grad.sizes(),
                    ", but the output has ", input.sizes());
  const Tensor rows = grad.contiguous(), strips = call.strips(weight2.t());
  const Tensor panels = call.panels(weight1);
  call.p.grad_output = numbers(rows), call.p.strips2 = numbers(strips);
  call.p.panels = numbers(panels);

  const int64_t size = weight1.numel();
  const Tensor sums = at::zeros({call.threads, 2 * size + call.p.units}, input.options());
  float* const first = sums.data_ptr<float>();
  call.share_out([&](int64_t t, int64_t begin, int64_t end) {
    float* own = first + t * sums.size(1);
    call.kernels.backward(call.p, begin, end, {own, own + size, own + 2 * size});
  });
  const auto totals = sums.sum(0).split(size);
  return {call.output, call.matrix(totals[0]), totals[2].clone(),
          call.matrix(totals[1]).t().contiguous(), rows.sum(0)};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(scarf_detr, library) {
  library.def(
      "relu_mlp(Tensor input, Tensor weight1, Tensor bias1, Tensor weight2, Tensor bias2) -> "
      "Tensor",
      torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(forward)));
  library.def(
      "relu_mlp_backward(Tensor grad, Tensor input, Tensor weight1, Tensor bias1, Tensor weight2, "
      "Tensor bias2) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
      torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(backward)));
}

}  // namespace scarf::cpu
