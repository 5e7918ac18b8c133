// The operators: each checks its arguments and states them as a Problem for the sampling core.
// Their shapes and meaning are documented in scarf_detr/ops/sampling.py.
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <torch/library.h>

#include <climits>
#include <string>
#include <tuple>
#include <vector>

#include "backends.h"

namespace scarf {
namespace {

using at::Tensor;
using Gradients = std::tuple<Tensor, Tensor, Tensor>;

#ifdef SCARF_WITH_CUDA
constexpr c10::DispatchKey kDevices[] = {c10::DispatchKey::CPU, c10::DispatchKey::CUDA};
#else
constexpr c10::DispatchKey kDevices[] = {c10::DispatchKey::CPU};
#endif

Dtype dtype_of(const Tensor& tensor) {
  switch (tensor.scalar_type()) {
    case at::kFloat: return Dtype::Float;
    case at::kDouble: return Dtype::Double;
    case at::kHalf: return Dtype::Half;
    case at::kBFloat16: return Dtype::BFloat16;
    default:
      TORCH_CHECK_TYPE(false, "expected floating-point values, but got ", tensor.scalar_type());
  }
}

// One call's arguments, contiguous and in dtypes that the kernels take.
class Call {
 public:
  Problem p{};

  Call(const Tensor& value, const Tensor& offsets, const Tensor& scores)
      : types_{value.scalar_type(), offsets.scalar_type(), scores.scalar_type()}, value_(value) {
    for (const Tensor& tensor : {value, offsets, scores}) dtype_of(tensor);
    real_ = types_[0] == at::kDouble ? at::kDouble : at::kFloat;
    const at::ScalarType storage = value.is_cpu() && types_[0] == at::kHalf ? real_ : types_[0];
    const at::ScalarType point = types_[1] == storage && types_[2] == storage ? storage : real_;
    value_ = keep(value, storage);
    offsets_ = keep(offsets, point);
    scores_ = keep(scores, point);
    p.value_type = dtype_of(value_);
    p.point_type = dtype_of(offsets_);
    p.value = value_.const_data_ptr();
    p.offsets = offsets_.const_data_ptr();
    p.scores = scores_.const_data_ptr();
  }

  void set_sizes(int64_t tokens, int64_t queries, int64_t groups, int64_t levels, int64_t points,
                 std::vector<int64_t> output_sizes) {
    const int64_t heads = value_.size(-2), channels = value_.size(-1);
    TORCH_CHECK_VALUE(
        tokens < INT_MAX && heads * channels < (1 << 24) && levels * points < (1 << 20),
        "the limits are 2^31 tokens an image, 2^24 channels and 2^20 samples a head");
    p.batch = value_.size(0), p.tokens = tokens, p.queries = queries;
    p.heads = heads, p.channels = channels, p.groups = groups, p.levels = levels, p.points = points;
    output_sizes_ = std::move(output_sizes);
  }

  void check_levels() const {
    int64_t tokens = 0;
    for (int l = 0; l < p.levels; ++l) {
      const Level level = p.level(l);
      TORCH_CHECK_VALUE(level.fits(p.tokens), "level ", l, " of ", level.height, "x", level.width,
                        " at token ", level.start, " does not fit in value's ", p.tokens,
                        " tokens");
      tokens += level.height * level.width;
    }
    TORCH_CHECK_VALUE(tokens == p.tokens, "the levels hold ", tokens, " tokens, but value has ",
                      p.tokens);
  }

  const void* reals(const Tensor& tensor) { return keep(tensor, real_).const_data_ptr(); }
  const int64_t* integers(const Tensor& tensor) {
    TORCH_CHECK_TYPE(at::isIntegralType(tensor.scalar_type(), false),
                     "expected integer shapes, but got ", tensor.scalar_type());
    return keep(tensor, at::kLong).const_data_ptr<int64_t>();
  }

  Tensor forward() {
    if (nothing_to_sample()) return at::zeros(output_sizes_, value_.options().dtype(types_[0]));
    const Tensor output = empty(output_sizes_, value_);
    p.output = output.data_ptr();
    (value_.is_cpu() ? cpu::forward : gpu::forward)(p, value_);
    return output.to(types_[0]);
  }

  Gradients backward(const Tensor& grad_output) {
    TORCH_CHECK_VALUE(grad_output.sizes() == at::IntArrayRef(output_sizes_),
                      "the gradient has shape ", grad_output.sizes(), ", but the output has ",
                      at::IntArrayRef(output_sizes_));
    const Tensor grad_offsets = empty(offsets_.sizes(), offsets_);
    const Tensor grad_scores = empty(scores_.sizes(), scores_);
    Tensor grad_value;
    if (nothing_to_sample()) {
      grad_value = at::zeros(value_.sizes(), value_.options());
      grad_offsets.zero_();
      grad_scores.zero_();
    } else {
      p.grad_output = keep(grad_output, value_.scalar_type()).const_data_ptr();
      p.grad_offsets = grad_offsets.data_ptr();
      p.grad_scores = grad_scores.data_ptr();
      grad_value = (value_.is_cpu() ? cpu::backward : gpu::backward)(p, value_);
    }
    return {grad_value.to(types_[0]), grad_offsets.to(types_[1]), grad_scores.to(types_[2])};
  }

 private:
  bool nothing_to_sample() const { return value_.numel() == 0 || scores_.numel() == 0; }

  Tensor keep(const Tensor& tensor, at::ScalarType type) {
    TORCH_CHECK_VALUE(tensor.device() == value_.device(), "value is on ", value_.device(),
                      ", but another argument is on ", tensor.device());
    return kept_.emplace_back(tensor.to(type).contiguous());
  }

  static Tensor empty(at::IntArrayRef sizes, const Tensor& like) {
    return like.is_cpu() ? cpu::empty(sizes, like.options()) : at::empty(sizes, like.options());
  }

  at::ScalarType types_[3], real_;
  Tensor value_, offsets_, scores_;
  std::vector<Tensor> kept_;
  std::vector<int64_t> output_sizes_;
};

void check_shape(const char* name, const Tensor& tensor, const char* layout,
                 at::IntArrayRef sizes) {
  TORCH_CHECK_VALUE(tensor.sizes() == sizes, name, " must have shape ", layout, " = ", sizes,
                    ", but has ", tensor.sizes());
}

void check_rank(const char* name, const Tensor& tensor, const char* layout, int64_t rank) {
  TORCH_CHECK_VALUE(tensor.dim() == rank, name, " must have shape ", layout, ", but has ",
                    tensor.sizes());
}

// What the two forms of multi-scale attention share.
Call multi_scale(const Tensor& value, const Tensor& offsets, const Tensor& scores, int64_t levels,
                 const char* offsets_name, const char* scores_name) {
  check_rank("value", value, "(B, N, M, D)", 4);
  check_rank(offsets_name, offsets, "(B, Q, M, L, K, 2)", 6);
  const int64_t b = value.size(0), m = value.size(2), q = offsets.size(1), k = offsets.size(4);
  check_shape(offsets_name, offsets, "(B, Q, M, L, K, 2)", {b, q, m, levels, k, 2});
  check_shape(scores_name, scores, "(B, Q, M, L, K)", {b, q, m, levels, k});
  Call call(value, offsets, scores);
  call.set_sizes(value.size(1), q, 1, levels, k, {b, q, m * value.size(3)});
  return call;
}

Call ms_deform_attn(const Tensor& value, const Tensor& locations, const Tensor& weights,
                    const Tensor& spatial_shapes, const Tensor& level_start_index) {
  check_rank("spatial_shapes", spatial_shapes, "(L, 2)", 2);
  const int64_t levels = spatial_shapes.size(0);
  check_shape("spatial_shapes", spatial_shapes, "(L, 2)", {levels, 2});
  check_shape("level_start_index", level_start_index, "(L)", {levels});
  Call call =
      multi_scale(value, locations, weights, levels, "sampling_locations", "attention_weights");
  call.p.form = Form::Locations;
  call.p.spatial_shapes = call.integers(spatial_shapes);
  call.p.level_starts = call.integers(level_start_index);
  if (value.is_cpu()) call.check_levels();  // a GPU checks in the kernel, so as not to synchronise
  return call;
}

Call fused_deform_attn(const Tensor& value, const Tensor& offsets, const Tensor& logits,
                       const Tensor& references, const Tensor& valid_ratios,
                       at::IntArrayRef shapes) {
  const int64_t levels = shapes.size() / 2;
  TORCH_CHECK_VALUE(shapes.size() % 2 == 0 && levels <= kMaxLevels, "shapes must be at most ",
                    kMaxLevels, " (height, width) pairs, but is ", shapes);
  Call call = multi_scale(value, offsets, logits, levels, "offsets", "logits");
  Problem& p = call.p;
  const bool boxes = references.dim() == 3 && references.size(2) == 4;
  check_shape("references", references, "(B, Q, 2 or 4)", {p.batch, p.queries, boxes ? 4 : 2});
  check_shape("valid_ratios", valid_ratios, "(B, L, 2)", {p.batch, levels, 2});
  p.form = boxes ? Form::Boxes : Form::Points;
  p.references = call.reals(references);
  p.valid_ratios = call.reals(valid_ratios);
  for (int64_t l = 0, start = 0; l < levels; ++l) {
    p.shapes[l] = {shapes[2 * l], shapes[2 * l + 1], start};
    if (p.shapes[l].fits(p.tokens)) start += shapes[2 * l] * shapes[2 * l + 1];
  }
  call.check_levels();
  return call;
}

// Modalities take the place of levels, and each updated modality is a group. A lone map is one
// level that takes every sample.
Call mada(const Tensor& value, const Tensor& offsets, const Tensor& logits) {
  check_rank("value", value, "(B, S, H, W, M, D)", 6);
  check_rank("offsets", offsets, "(B, H, W, M, 2, 2, K, 2)", 8);
  const int64_t b = value.size(0), s = value.size(1), h = value.size(2), w = value.size(3);
  const int64_t m = value.size(4), k = offsets.size(6),
                sets = s == 1 && offsets.size(4) == 1 ? 1 : 2;
  TORCH_CHECK_VALUE(s == 1 || s == 2, "value must hold 1 or 2 maps, but has shape ", value.sizes());
  check_shape("offsets", offsets, "(B, H, W, M, 2, 2, K, 2)", {b, h, w, m, sets, 2, k, 2});
  check_shape("logits", logits, "(B, H, W, M, 2, 2, K)", {b, h, w, m, sets, 2, k});
  Call call(value, offsets, logits);
  call.set_sizes(s * h * w, h * w, s, s, s == 2 ? k : sets * 2 * k,
                 {b, s, h, w, m * value.size(5)});
  call.p.form = Form::Pixels;
  for (int l = 0; l < s; ++l) call.p.shapes[l] = {h, w, l * h * w};
  call.check_levels();
  return call;
}

template <auto State>
struct Operator;

template <class... Args, Call (*State)(Args...)>
struct Operator<State> {
  static Tensor forward(Args... args) { return State(args...).forward(); }
  static Gradients backward(const Tensor& grad, Args... args) {
    return State(args...).backward(grad);
  }

  static void define(torch::Library& library, const std::string& name,
                     const std::string& arguments) {
    const std::string name_backward = name + "_backward";
    library.def((name + "(" + arguments + ") -> Tensor").c_str());
    library.def(
        (name_backward + "(Tensor grad, " + arguments + ") -> (Tensor, Tensor, Tensor)").c_str());
    for (const auto device : kDevices) {
      library.impl(name.c_str(), torch::dispatch(device, TORCH_FN(forward)));
      library.impl(name_backward.c_str(), torch::dispatch(device, TORCH_FN(backward)));
    }
  }
};

}  // namespace

// Every operator starts with its three differentiable arguments.
TORCH_LIBRARY(scarf_detr, library) {
  Operator<mada>::define(library, "mada", "Tensor value, Tensor offsets, Tensor logits");
  Operator<ms_deform_attn>::define(library, "ms_deform_attn",
                                   "Tensor value, Tensor locations, Tensor weights, Tensor "
                                   "spatial_shapes, Tensor level_start_index");
  Operator<fused_deform_attn>::define(library, "fused_deform_attn",
                                      "Tensor value, Tensor offsets, Tensor logits, Tensor "
                                      "references, Tensor valid_ratios, SymInt[] shapes");
  library.def("has_cuda() -> bool", [] { return std::size(kDevices) > 1; });
  library.def("instruction_set() -> str", [] { return std::string(cpu::instruction_set()); });
}

}  // namespace scarf
