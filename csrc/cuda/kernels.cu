// The CUDA kernels. Values may be stored in 16 bits; all arithmetic is in Real.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <type_traits>

#include "row.cuh"

namespace scarf::cuda {
namespace {

#include "../bilinear.h"

template <class Value>
using RealOf = std::conditional_t<std::is_same_v<Value, double>, double, float>;

// One lane's channels, moved by a single instruction.
template <class T, int Width>
struct alignas(sizeof(T) * Width) Pack {
  T at[Width];
};

template <class Value, int Width>
__device__ __forceinline__ Pack<RealOf<Value>, Width> load(const Value* from) {
  const Pack<Value, Width> stored = *reinterpret_cast<const Pack<Value, Width>*>(from);
  Pack<RealOf<Value>, Width> real;
#pragma unroll
  for (int i = 0; i < Width; ++i) real.at[i] = RealOf<Value>(stored.at[i]);
  return real;
}

// `channels` points at these channels of token 0. A token outside the map is zeros.
template <class Value, int Width>
__device__ __forceinline__ Pack<RealOf<Value>, Width> load_token(const Value* channels, int token,
                                                                 int stride) {
  return token < 0 ? Pack<RealOf<Value>, Width>{}
                   : load<Value, Width>(channels + int64_t(token) * stride);
}

template <class Value, class Point, int Width>
__global__ void __launch_bounds__(kThreads)
    forward_kernel(const SCARF_GRID_CONSTANT Problem p, const Tiling tiling) {
  using Real = RealOf<Value>;
  __shared__ Footprint<Real> footprints[kThreads];
  check_levels(p);
  const int stride = p.heads * p.channels, samples = p.samples();

  for (int64_t tile = blockIdx.x; tile < tiling.tiles; tile += gridDim.x) {
    const Row<Real, Point> row(p, tiling, tile);
    const Footprint<Real>* chunk = footprints + threadIdx.x - row.lane;
    // Once, unless a head is wider than a warp's channels.
    for (int piece = 0; piece < p.channels; piece += row.lanes * Width) {
      const int channel = piece + row.lane * Width;
      const bool working = row.active && channel < p.channels;
      const Value* values =
          static_cast<const Value*>(p.value) + p.value_index(row.batch, 0, row.head);
      Real sum[Width] = {};
      for (int first = 0; first < samples; first += row.lanes) {
        row.share(first, footprints);
        const int count = working ? min(row.lanes, samples - first) : 0;
#pragma unroll 2
        for (int s = 0; s < count; ++s) {
          const Footprint<Real> footprint = chunk[s];
#pragma unroll
          for (int corner = 0; corner < 4; ++corner) {
            const auto value =
                load_token<Value, Width>(values + channel, footprint.token[corner], stride);
#pragma unroll
            for (int i = 0; i < Width; ++i) sum[i] += footprint.weight[corner] * value.at[i];
          }
        }
      }
      Pack<Value, Width> result;
#pragma unroll
      for (int i = 0; i < Width; ++i) result.at[i] = Value(sum[i]);
      Value* output = static_cast<Value*>(p.output) + row.first_output;
      if (working) *reinterpret_cast<Pack<Value, Width>*>(output + channel) = result;
    }
  }
}

// A lane's share of the output's gradient, for one piece of the channels.
template <class Value, int Width>
struct Gradient {
  using Real = RealOf<Value>;
  // From Hopper on, one atomic adds four floats. Before it, neighbouring lanes add neighbouring
  // channels instead, so that each instruction's atomics fall in one memory sector.
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010
  static constexpr bool kWideAtomic = Width == 4 && sizeof(Real) == 4;
#else
  static constexpr bool kWideAtomic = false;
#endif

  int channel, spread_channel, lanes, channels;
  Pack<Real, Width> own{}, spread{};

  __device__ __forceinline__ Gradient(const Value* row, int piece, int lane, int lanes,
                                      int channels)
      : channel(piece + lane * Width),
        spread_channel(piece + lane),
        lanes(lanes),
        channels(channels) {
    if (channel < channels) own = load<Value, Width>(row + channel);
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      const int c = spread_channel + i * lanes;
      if (!kWideAtomic && c < channels) spread.at[i] = Real(row[c]);
    }
  }

  __device__ __forceinline__ void add_to(Real* token, Real weight) const {
    if constexpr (kWideAtomic) {
      const float4 terms = {weight * own.at[0], weight * own.at[1], weight * own.at[2],
                            weight * own.at[3]};
      using Wide = std::conditional_t<kWideAtomic, float4, Real>;
      if (channel < channels) atomicAdd(reinterpret_cast<Wide*>(token + channel), terms);
    } else {
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        const int c = spread_channel + i * lanes;
        if (c < channels) atomicAdd(token + c, weight * spread.at[i]);
      }
    }
  }
};

// Only grad_value needs atomics, which makes its last bits vary from run to run.
template <class Value, class Point, int Width>
__global__ void __launch_bounds__(kThreads)
    backward_kernel(const SCARF_GRID_CONSTANT Problem p, const Tiling tiling) {
  using Real = RealOf<Value>;
  // The softmax's gradient needs a sum over the whole row, so each sample's must wait: here in
  // full precision, or in grad_scores itself if a row has more chunks than this.
  constexpr int kWaitingChunks = 8;
  __shared__ Real waiting[kWaitingChunks][kThreads];
  __shared__ Footprint<Real> footprints[kThreads];
  check_levels(p);
  const int stride = p.heads * p.channels, samples = p.samples();

  for (int64_t tile = blockIdx.x; tile < tiling.tiles; tile += gridDim.x) {
    const Row<Real, Point> row(p, tiling, tile);
    const Footprint<Real>* chunk = footprints + threadIdx.x - row.lane;
    const Value* values =
        static_cast<const Value*>(p.value) + p.value_index(row.batch, 0, row.head);
    Real* sums = static_cast<Real*>(p.grad_value) + p.value_index(row.batch, 0, row.head);
    const Value* grad_output = static_cast<const Value*>(p.grad_output) + row.first_output;
    Point* grad_offsets = static_cast<Point*>(p.grad_offsets) + 2 * row.first_sample;
    Point* grad_scores = static_cast<Point*>(p.grad_scores) + row.first_sample;
    const Gradient<Value, Width> first_piece(grad_output, 0, row.lane, row.lanes, p.channels);

    Real mean = 0;
    for (int first = 0, k = 0; first < samples; first += row.lanes, ++k) {
      const Sample<Real> mine = row.share(first, footprints);
      Real my_dots[4] = {};  // <gradient, token> at the corners of this lane's own sample
      for (int s = 0, count = min(row.lanes, samples - first); s < count; ++s) {
        const Footprint<Real> footprint = chunk[s];
        Real dots[4] = {};
        const auto visit = [&](const Gradient<Value, Width>& gradient) {
#pragma unroll
          for (int corner = 0; corner < 4; ++corner) {
            const int token = gradient.channel < p.channels ? footprint.token[corner] : -1;
            const auto value = load_token<Value, Width>(values + gradient.channel, token, stride);
#pragma unroll
            for (int i = 0; i < Width; ++i) dots[corner] += gradient.own.at[i] * value.at[i];
          }
#pragma unroll
          for (int corner = 0; corner < 4; ++corner) {
            const int token = footprint.token[corner];
            if (row.active && token >= 0 && footprint.weight[corner] != 0) {
              gradient.add_to(sums + int64_t(token) * stride, footprint.weight[corner]);
            }
          }
        };
        visit(first_piece);
        for (int piece = row.lanes * Width; piece < p.channels; piece += row.lanes * Width) {
          visit({grad_output, piece, row.lane, row.lanes, p.channels});
        }
#pragma unroll
        for (int corner = 0; corner < 4; ++corner) {
          const Real total = row.sum(dots[corner]);
          if (s == row.lane) my_dots[corner] = total;
        }
      }

      const int s = first + row.lane;
      if (!row.active || s >= samples) continue;
      const Slopes<Real> slopes = interpolate(my_dots, mine.fraction);
      grad_offsets[2 * s] = Point(mine.attention * mine.scale[0] * slopes.x);
      grad_offsets[2 * s + 1] = Point(mine.attention * mine.scale[1] * slopes.y);
      mean += mine.attention * slopes.value;
      if (p.softmax() && k < kWaitingChunks) {
        waiting[k][threadIdx.x] = slopes.value;
      } else {
        grad_scores[s] = Point(slopes.value);
      }
    }

    if (!p.softmax()) continue;
    mean = row.sum(mean);
    for (int s = row.lane, k = 0; row.active && s < samples; s += row.lanes, ++k) {
      const Real grad = k < kWaitingChunks ? waiting[k][threadIdx.x] : Real(grad_scores[s]);
      grad_scores[s] = Point(row.attention(s) * (grad - mean));
    }
  }
}

template <class Value, class Point, int Width, bool Backward>
cudaError_t launch_at_width(const Problem& p, cudaStream_t stream) {
  Tiling tiling{1, 0, 0};
  while (tiling.lanes < kWarp && tiling.lanes * Width < p.channels) tiling.lanes *= 2;
  tiling.tiles_per_head = (p.queries * p.groups + tiling.rows() - 1) / tiling.rows();
  tiling.tiles = p.batch * p.heads * tiling.tiles_per_head;

  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(std::min<int64_t>(tiling.tiles, INT32_MAX));
  config.blockDim = dim3(kThreads);
  config.stream = stream;
  if constexpr (Backward) {
    return cudaLaunchKernelEx(&config, backward_kernel<Value, Point, Width>, p, tiling);
  } else {
    return cudaLaunchKernelEx(&config, forward_kernel<Value, Point, Width>, p, tiling);
  }
}

// A lane moves 16 bytes at a time: of values going forward, and of gradient sums going back.
template <class Value, class Point, bool Backward>
cudaError_t launch_typed(const Problem& p, cudaStream_t stream) {
  constexpr int kWidth = 16 / sizeof(std::conditional_t<Backward, RealOf<Value>, Value>);
  const uintptr_t addresses =
      uintptr_t(p.value) | uintptr_t(p.output) | uintptr_t(p.grad_output) | uintptr_t(p.grad_value);
  if (p.channels % kWidth == 0 && addresses % 16 == 0) {
    return launch_at_width<Value, Point, kWidth, Backward>(p, stream);
  }
  return launch_at_width<Value, Point, 1, Backward>(p, stream);
}

template <class Value, bool Backward>
cudaError_t launch_stored_as(const Problem& p, cudaStream_t stream) {
  if (p.point_type == p.value_type) return launch_typed<Value, Value, Backward>(p, stream);
  return launch_typed<Value, RealOf<Value>, Backward>(p, stream);
}

template <bool Backward>
cudaError_t launch(const Problem& p, cudaStream_t stream) {
  if (p.value_type == Dtype::Half) return launch_stored_as<__half, Backward>(p, stream);
  if (p.value_type == Dtype::BFloat16) return launch_stored_as<__nv_bfloat16, Backward>(p, stream);
  if (p.value_type == Dtype::Double) return launch_stored_as<double, Backward>(p, stream);
  return launch_stored_as<float, Backward>(p, stream);
}

}  // namespace

cudaError_t launch_forward(const Problem& p, cudaStream_t stream) {
  return launch<false>(p, stream);
}
cudaError_t launch_backward(const Problem& p, cudaStream_t stream) {
  return launch<true>(p, stream);
}

}  // namespace scarf::cuda
