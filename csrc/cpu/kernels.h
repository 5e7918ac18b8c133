// The CPU kernels' interface. The files *_impl.h implement it once for every instruction set.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>
#include <type_traits>
#include <utility>

#include "../problem.h"

#if defined(__x86_64__)
#define SCARF_X86 1
#endif

namespace scarf::cpu {

// Some queries of one head of one image: what a thread works on at a time.
struct Span {
  int64_t batch;
  int head;
  int64_t begin, end;
};

// A slab is one head's map as Reals, each token padded to whole vectors, after one spare token
// that stands for everything outside the map. In `value` a head's tokens lie heads * channels
// apart, a stride at which they share a few cache sets; in a slab, neighbours stay in cache.
struct Kernels {
  int64_t (*slab_bytes)(const Problem&);
  // Whether the span samples densely enough to repay copying its values to a slab.
  bool (*packs)(const Problem&, const Span&);
  // `values` is a slab to copy to, or null unless packs().
  void (*forward)(const Problem&, const Span&, void* values);
  // Writes grad_offsets and grad_scores, and the span's share of grad_value to the slab `sums`.
  void (*backward)(const Problem&, const Span&, void* values, void* sums);
  // Adds `count` slabs, in order, into the tokens [begin, end) of grad_value.
  void (*reduce)(const Problem&, const Span& tokens, void* const* sums, int count);
};

// A ReLU between two linear layers. The kernels read a (units, channels) matrix either as strips,
// (units / strip, channels, strip), or as panels, (units / kUnits, channels / piece, kUnits,
// piece).
struct Mlp {
  static constexpr int kUnits = 64;  // the bits of a word
  int channels;
  int64_t units;
  const float *input, *strips1, *bias1, *bias2;
  const float* panels;                 // of the second weight going forward, and else of the first
  const float *grad_output, *strips2;  // going backward
  float* output;                       // or the input's gradient

  // What one thread adds its rows' gradients to. The weights' are panels.
  struct Sums {
    float *weight1, *weight2, *bias1;
  };
};

// Each takes the rows [begin, end).
struct MlpKernels {
  int strip, piece;
  void (*forward)(const Mlp&, int64_t begin, int64_t end);
  void (*backward)(const Mlp&, int64_t begin, int64_t end, const Mlp::Sums&);
};

namespace portable {
Kernels kernels(const Problem&);
MlpKernels mlp_kernels();
}  // namespace portable
namespace avx2 {
Kernels kernels(const Problem&);
MlpKernels mlp_kernels();
}  // namespace avx2
namespace avx512 {
Kernels kernels(const Problem&);
MlpKernels mlp_kernels();
}  // namespace avx512

}  // namespace scarf::cpu
