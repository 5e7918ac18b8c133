// The CPU kernels. Each instruction set includes this file in its own namespace, after kernels.h
// and a definition of kVectorBytes.

namespace {

#include "../bilinear.h"
#include "simd.h"
#include "footprints.h"

// One head's tokens in a slab, where token -1 is the spare one.
template <class T>
struct SlabMap {
  T* first;
  int64_t stride;
  SCARF_INLINE T* operator[](int64_t token) const { return first + token * stride; }
};

// One head's tokens where they lie in `value`.
template <class T>
struct StridedMap {
  const T* first;
  int64_t stride;
  const T* zeros;
  SCARF_INLINE const T* operator[](int64_t token) const {
    // A mask, since a branch on random samples is mispredicted.
    const uintptr_t inside = uintptr_t(first) + token * stride * sizeof(T), outside = token >> 63;
    return reinterpret_cast<const T*>(inside ^ ((inside ^ uintptr_t(zeros)) & outside));
  }
};

template <class Real, class Value, class Point>
struct Sampler {
  using S = Simd<Real>;
  using Vec = typename S::Vec;
  using Tile = Footprints<Real, Point>;
  using Block = typename Tile::Block;
  static constexpr int kLanes = S::kLanes;
  static constexpr int kAhead = 16;  // queries or tokens between a prefetch and its use

  static int64_t padded_channels(const Problem& p) {
    return (p.channels + kLanes - 1) / kLanes * kLanes;
  }
  static int64_t slab_bytes(const Problem& p) {
    return (p.tokens + 1) * padded_channels(p) * sizeof(Real);
  }
  static SlabMap<Real> slab_map(const Problem& p, void* slab) {
    return {static_cast<Real*>(slab) + padded_channels(p), padded_channels(p)};
  }
  static bool packs(const Problem& p, const Span& span) {
    const int64_t samples = (span.end - span.begin) * p.groups * p.samples();
    return p.channels % kLanes != 0 || samples > 2 * p.tokens;
  }

  // A head's data comes in short pieces a long stride apart, which hardware does not prefetch.
  template <class T>
  static SCARF_INLINE void prefetch(const void* array, int64_t index, int64_t count) {
    const uintptr_t begin = uintptr_t(array) + index * sizeof(T), end = begin + count * sizeof(T);
    for (uintptr_t line = begin & ~uintptr_t(63); line < end; line += 64) {
      __builtin_prefetch(reinterpret_cast<const void*>(line));
    }
  }
  static SCARF_INLINE void prefetch_row(const Problem& p, const void* offsets, const void* scores,
                                        int64_t index) {
    prefetch<Point>(offsets, 2 * index, 2 * p.samples());
    prefetch<Point>(scores, index, p.samples());
  }

  // Calls visit(map) with the span's values, copied to `slab` if there is one.
  template <class Visit>
  static void with_values(const Problem& p, const Span& span, void* slab, Visit visit) {
    const Value* first =
        static_cast<const Value*>(p.value) + p.value_index(span.batch, 0, span.head);
    const int64_t stride = p.value_index(0, 1, 0), channels = p.channels;
    if (!slab) {
      const std::unique_ptr<Value[]> zeros(new Value[channels]());
      return visit(StridedMap<Value>{first, stride, zeros.get()});
    }
    const SlabMap<Real> map = slab_map(p, slab);
    std::memset(map[-1], 0, map.stride * sizeof(Real));
    for (int64_t token = 0, tokens = p.tokens; token < tokens; ++token) {
      prefetch<Value>(first, (token + kAhead) * stride, channels);
      for (int c = 0; c < channels; c += kLanes) {
        S::store(map[token] + c, S::load(first + token * stride + c, channels - c));
      }
    }
    visit(map);
  }

  // Calls visit(blocks, sample index, output index) for each row of the span.
  template <class Visit>
  static SCARF_INLINE void for_each_row(const Problem& p, const Span& span, Visit visit) {
    Tile tile(p, span);
    for (int64_t first = span.begin; first < span.end; first += tile.tile_queries) {
      const int queries = std::min<int64_t>(tile.tile_queries, span.end - first);
      tile.fill(first, queries);
      int r = 0;
      for (int64_t query = first; query < first + queries; ++query) {
        for (int group = 0; group < p.groups; ++group) {
          const int64_t index = p.sample_index(span.batch, query, span.head, group);
          prefetch_row(p, p.offsets, p.scores, index + p.sample_index(0, kAhead, 0, 0));
          visit(tile.row(r++), index, p.output_index(span.batch, query, span.head, group));
        }
      }
    }
  }

  // Calls visit(number of vectors, first channel) on pieces of a token that fit in registers.
  template <class Visit>
  static SCARF_INLINE void for_each_piece(int channels, Visit visit) {
    int c = 0;
    for (; channels - c > 3 * kLanes; c += 4 * kLanes) visit(std::integral_constant<int, 4>{}, c);
    if (channels - c > kLanes) visit(std::integral_constant<int, 2>{}, c), c += 2 * kLanes;
    if (channels - c > 0) visit(std::integral_constant<int, 1>{}, c);
  }

  template <int Vectors, class Map>
  static SCARF_INLINE void gather(Map values, const Block* block, int samples, int channel,
                                  Value* output, int channels) {
    Vec sum[2][Vectors] = {};  // two sets, to cover the latency of a multiply-add
    for (; samples > 0; samples -= kLanes, ++block) {
      for (int i = 0, count = std::min(samples, kLanes); i < count; ++i) {
        for (int corner = 0; corner < 4; ++corner) {
          const auto* token = values[block->token[corner][i]] + channel;
          const Real weight = block->weight[corner][i];
          for (int v = 0; v < Vectors; ++v)
            sum[corner % 2][v] += weight * S::load(token + v * kLanes);
        }
      }
    }
    for (int v = 0; v < Vectors; ++v, channel += kLanes) {
      S::store(output + channel, sum[0][v] + sum[1][v], channels - channel);
    }
  }

  static void forward(const Problem& p, const Span& span, void* slab) {
    Value* output = static_cast<Value*>(p.output);
    const int samples = p.samples(), channels = p.channels;
    const int64_t ahead = p.output_index(0, kAhead, 0, 0);
    with_values(p, span, slab, [&](auto values) {
      for_each_row(p, span, [&](const Block* blocks, int64_t, int64_t out) {
        prefetch<Value>(output, out + ahead, channels);
        for_each_piece(channels, [&](auto vectors, int channel) {
          gather<vectors()>(values, blocks, samples, channel, output + out, channels);
        });
      });
    });
  }

  // For one block: adds <gradient, token> to dots[corner], and weight * gradient to the sums.
  template <int Vectors, class Map>
  static SCARF_INLINE void scatter(Map values, SlabMap<Real> sums, const Block& block, int count,
                                   int channel, const Value* grad_output, int channels, Vec* dots) {
    Vec gradient[Vectors], products[4][kLanes];
    for (int v = 0; v < Vectors; ++v) {
      const int c = channel + v * kLanes;
      gradient[v] = S::load(grad_output + c, channels - c);
    }
    for (int i = 0; i < count; ++i) {
      for (int corner = 0; corner < 4; ++corner) {
        const int64_t token = block.token[corner][i];
        const Real weight = block.weight[corner][i];
        const auto* value = values[token] + channel;
        Real* sum = sums[token] + channel;
        Vec product = gradient[0] * S::load(value);
        for (int v = 1; v < Vectors; ++v) product += gradient[v] * S::load(value + v * kLanes);
        products[corner][i] = product;
        for (int v = 0; v < Vectors; ++v, sum += kLanes) {
          S::store(sum, S::load(sum) + weight * gradient[v]);
        }
      }
    }
    for (int corner = 0; corner < 4; ++corner) {
      for (int i = count; i < kLanes; ++i) products[corner][i] = Vec{};
      dots[corner] += S::sum_each(products[corner]);
    }
  }

  static void backward(const Problem& p, const Span& span, void* slab, void* sum_slab) {
    std::memset(sum_slab, 0, slab_bytes(p));
    const SlabMap<Real> sums = slab_map(p, sum_slab);
    const Value* grad_output = static_cast<const Value*>(p.grad_output);
    Point* grad_offsets = static_cast<Point*>(p.grad_offsets);
    Point* grad_scores = static_cast<Point*>(p.grad_scores);
    const int samples = p.samples(), channels = p.channels;

    with_values(p, span, slab, [&](auto values) {
      for_each_row(p, span, [&](Block* blocks, int64_t index, int64_t out) {
        prefetch<Value>(grad_output, out + p.output_index(0, kAhead, 0, 0), channels);
        prefetch_row(p, grad_offsets, grad_scores, index + p.sample_index(0, kAhead, 0, 0));
        Vec mean = {};
        for (int s = 0; s < samples; s += kLanes) {
          Block& block = blocks[s / kLanes];
          const int count = std::min(samples - s, kLanes);
          Vec dots[4] = {};
          for_each_piece(channels, [&](auto vectors, int channel) {
            scatter<vectors()>(values, sums, block, count, channel, grad_output + out, channels,
                               dots);
          });
          const Slopes<Vec> slopes = interpolate(dots, block.fraction);
          const Vec x = block.attention * block.scale[0] * slopes.x;
          const Vec y = block.attention * block.scale[1] * slopes.y;
          Point* to = grad_offsets + 2 * (index + s);
          S::store(to, S::template zip<0>(x, y), 2 * count);
          if (2 * count > kLanes)
            S::store(to + kLanes, S::template zip<1>(x, y), 2 * count - kLanes);
          // The corner weights are spent, so the first keeps the attention's gradient.
          block.weight[0] = slopes.value;
          mean += block.attention * block.weight[0];
        }
        mean = S::sum_across(mean);
        for (int s = 0; s < samples; s += kLanes) {
          const Block& block = blocks[s / kLanes];
          const Vec grad =
              p.softmax() ? block.attention * (block.weight[0] - mean) : block.weight[0];
          S::store(grad_scores + index + s, grad, samples - s);
        }
      });
    });
  }

  static void reduce(const Problem& p, const Span& tokens, void* const* sums, int count) {
    Value* first = static_cast<Value*>(p.grad_value) + p.value_index(tokens.batch, 0, tokens.head);
    const int64_t stride = p.value_index(0, 1, 0), channels = p.channels,
                  padded = padded_channels(p);
    for (int64_t token = tokens.begin; token < tokens.end; ++token) {
      prefetch<Value>(first, (token + kAhead) * stride, channels);
      for (int c = 0; c < channels; c += kLanes) {
        Vec total = {};
        for (int i = 0; i < count; ++i) {
          total += S::load(static_cast<const Real*>(sums[i]) + (token + 1) * padded + c);
        }
        S::store(first + token * stride + c, total, channels - c);
      }
    }
  }

  static Kernels table() { return {slab_bytes, packs, forward, backward, reduce}; }
};

}  // namespace

Kernels kernels(const Problem& p) {
  if (p.value_type == Dtype::Double) return Sampler<double, double, double>::table();
  if (p.value_type == Dtype::Float) return Sampler<float, float, float>::table();
  if (p.point_type == Dtype::Float) return Sampler<float, BFloat16, float>::table();
  return Sampler<float, BFloat16, BFloat16>::table();
}
