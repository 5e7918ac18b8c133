// Shares the sampling among torch's threads.
#include <ATen/ops/empty.h>

#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "../backends.h"
#include "machine.h"

namespace scarf::cpu {
namespace {

// Cuts (batch, head, query), in that order, into one equal run for each thread. The cuts depend
// only on the sizes and the thread count, so every run adds the same numbers in the same order.
std::vector<std::vector<Span>> share_out(const Problem& p) {
  constexpr int64_t kSamplesWorthAThread = 4096;
  const int64_t total = p.batch * p.heads * p.queries;
  const int64_t worthwhile = std::min(total, total * p.groups * p.samples() / kSamplesWorthAThread);
  const int64_t threads = std::clamp<int64_t>(worthwhile, 1, at::get_num_threads());
  std::vector<std::vector<Span>> shares(threads);
  for (int64_t t = 0; t < threads; ++t) {
    for (int64_t at = total * t / threads, stop = total * (t + 1) / threads; at < stop;) {
      const int64_t map = at / p.queries, begin = at % p.queries;
      const int64_t end = std::min(p.queries, begin + stop - at);
      shares[t].push_back({map / p.heads, int(map % p.heads), begin, end});
      at += end - begin;
    }
  }
  return shares;
}

// A slab that is allocated when first asked for.
class Slab {
 public:
  explicit Slab(int64_t bytes) : bytes_(bytes) {}
  void* data() {
    if (!memory_.defined()) memory_ = empty({bytes_}, at::kByte);
    return memory_.data_ptr();
  }

 private:
  int64_t bytes_;
  at::Tensor memory_;
};

// Slabs are allocated before the threads start: then torch's profiler sees them, and they come
// from the caller's malloc arena, which keeps freed memory for the next call.
std::vector<Slab> value_slabs(const Problem& p, const Kernels& kernels,
                              const std::vector<std::vector<Span>>& shares) {
  std::vector<Slab> slabs(shares.size(), Slab(kernels.slab_bytes(p)));
  for (size_t t = 0; t < shares.size(); ++t) {
    for (const Span& span : shares[t]) {
      if (kernels.packs(p, span)) slabs[t].data();
    }
  }
  return slabs;
}

}  // namespace

const char* instruction_set() { return chosen().name; }

// Faulting in fresh 4 KiB pages can take longer than the sampling, so ask for huge ones.
at::Tensor empty(at::IntArrayRef sizes, const at::TensorOptions& options) {
  at::Tensor tensor = at::empty(sizes, options);
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t data = reinterpret_cast<uintptr_t>(tensor.data_ptr());
  const uintptr_t begin = (data + kHugePage - 1) & ~(kHugePage - 1);
  const uintptr_t end = (data + tensor.nbytes()) & ~(kHugePage - 1);
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
  return tensor;
}

void forward(const Problem& p, const at::Tensor&) {
  const Kernels kernels = chosen().kernels(p);
  const auto shares = share_out(p);
  std::vector<Slab> values = value_slabs(p, kernels, shares);
  in_parallel(shares.size(), [&](int64_t t) {
    for (const Span& span : shares[t]) {
      kernels.forward(p, span, kernels.packs(p, span) ? values[t].data() : nullptr);
    }
  });
}

// No atomics: each span sums into a slab of its own. A thread that has a whole map writes it out
// at once; the maps that threads have cut between them are added up afterwards.
at::Tensor backward(Problem p, const at::Tensor& value) {
  at::Tensor grad_value = empty(value.sizes(), value.options());
  p.grad_value = grad_value.data_ptr();
  const Kernels kernels = chosen().kernels(p);
  const auto shares = share_out(p);
  const int64_t threads = shares.size();
  const auto whole = [&](const Span& span) { return span.end - span.begin == p.queries; };

  struct CutMap {
    Span first;
    std::vector<void*> parts;
  };
  std::vector<CutMap> cut_maps;
  std::vector<Slab> values = value_slabs(p, kernels, shares);
  // Only a thread's first and last spans can be parts. The first must outlive those after it.
  std::vector<Slab> sums(2 * threads, Slab(kernels.slab_bytes(p)));
  const auto sums_of = [&](int64_t t, const Span& span) {
    return sums[2 * t + (span.begin > 0)].data();
  };
  for (int64_t t = 0; t < threads; ++t) {
    for (const Span& span : shares[t]) {
      void* slab = sums_of(t, span);
      if (whole(span)) continue;
      if (span.begin == 0) cut_maps.push_back({span, {}});
      cut_maps.back().parts.push_back(slab);
    }
  }

  in_parallel(threads, [&](int64_t t) {
    for (const Span& span : shares[t]) {
      void* slab = sums_of(t, span);
      kernels.backward(p, span, kernels.packs(p, span) ? values[t].data() : nullptr, slab);
      if (whole(span)) kernels.reduce(p, {span.batch, span.head, 0, p.tokens}, &slab, 1);
    }
  });
  if (cut_maps.empty()) return grad_value;
  in_parallel(threads, [&](int64_t t) {
    const int64_t begin = p.tokens * t / threads, end = p.tokens * (t + 1) / threads;
    for (const auto& [first, parts] : cut_maps) {
      kernels.reduce(p, {first.batch, first.head, begin, end}, parts.data(), parts.size());
    }
  });
  return grad_value;
}

}  // namespace scarf::cpu
