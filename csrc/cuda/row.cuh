// How a few neighbouring lanes of a warp share one row.
//
// For sampling, each lane owns some channels. For the softmax and the coordinates, each owns one
// sample of a chunk and leaves its footprint in shared memory, so that none of that arithmetic is
// repeated for every channel and none of it reaches global memory.
#pragma once

#undef NDEBUG  // the check of shapes that live on the device must stay in release builds
#include <cassert>
#include <cmath>

#include "launch.h"

// It spares each thread a copy of a kernel's argument, but GPUs before Volta lack it.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
#define SCARF_GRID_CONSTANT __grid_constant__
#else
#define SCARF_GRID_CONSTANT
#endif

namespace scarf::cuda {

constexpr int kThreads = 128;
constexpr int kWarp = 32;

// Corners run top left, top right, bottom left, bottom right.
template <class Real>
struct alignas(16) Footprint {
  int token[4];  // -1 outside the map
  Real weight[4];
};

template <class Real>
struct Sample {
  Footprint<Real> footprint;
  Real attention, fraction[2], scale[2];  // scale is d(pixel) / d(offset)
};

// A block takes neighbouring queries of one head, since those read the same cache lines.
struct Tiling {
  int lanes;  // for each row: a power of two, up to a warp
  int64_t tiles_per_head, tiles;

  SCARF_SHARED int rows() const { return kThreads / lanes; }
};

template <class Real, class Point>
class Row {
 public:
  int lane, lanes, head;
  // Lanes past the last row repeat it and write nothing, so that a warp never diverges at a sync.
  bool active;
  int64_t batch, first_sample, first_output;

  __device__ __forceinline__ Row(const Problem& p, const Tiling& tiling, int64_t tile) : p_(p) {
    lanes = tiling.lanes;
    lane = threadIdx.x & (lanes - 1);
    head = tile % p.heads;
    tile /= p.heads;
    batch = tile / tiling.tiles_per_head;
    const int64_t count = p.queries * p.groups;
    int64_t row = tile % tiling.tiles_per_head * tiling.rows() + threadIdx.x / lanes;
    active = row < count;
    row = active ? row : count - 1;
    const int64_t query = p.groups == 1 ? row : row / p.groups;
    const int group = row - query * p.groups;
    first_sample = p.sample_index(batch, query, head, group);
    first_output = p.output_index(batch, query, head, group);
    anchor_ = anchor_of<Real>(p, batch, query);
    if (p.softmax()) normalise();
  }

  // The sum over this row's lanes, in each of them.
  __device__ __forceinline__ Real sum(Real x) const {
    for (int bit = lanes / 2; bit > 0; bit /= 2) x += __shfl_xor_sync(~0u, x, bit);
    return x;
  }

  __device__ __forceinline__ Real attention(int s) const {
    return p_.softmax() ? exp(score(s) - peak_) * normaliser_ : score(s);
  }

  // Gives the row's lanes the samples from `first` on, and shares their footprints.
  __device__ __forceinline__ Sample<Real> share(int first,
                                                Footprint<Real>* block_footprints) const {
    Sample<Real> sample{};
    if (first + lane < p_.samples()) sample = locate(first + lane);
    __syncwarp();  // the last chunk has been read
    block_footprints[threadIdx.x] = sample.footprint;
    __syncwarp();
    return sample;
  }

 private:
  __device__ __forceinline__ Real score(int s) const {
    return Real(static_cast<const Point*>(p_.scores)[first_sample + s]);
  }

  // fmax passes over a NaN, which then reaches the sum and so every weight.
  __device__ __forceinline__ void normalise() {
    Real peak = -INFINITY, total = 0;
    for (int s = lane; s < p_.samples(); s += lanes) peak = fmax(peak, score(s));
    for (int bit = lanes / 2; bit > 0; bit /= 2) peak = fmax(peak, __shfl_xor_sync(~0u, peak, bit));
    for (int s = lane; s < p_.samples(); s += lanes) total += exp(score(s) - peak);
    peak_ = peak;
    normaliser_ = 1 / sum(total);
  }

  __device__ __forceinline__ Sample<Real> locate(int s) const {
    const int l = s / p_.points;
    Level level = p_.level(l);
    if (!level.fits(p_.tokens)) level = {};  // check_levels is stopping the kernel meanwhile
    const Frame<Real> frame = frame_of<Real>(p_, batch, l, level);
    const Point* offset = static_cast<const Point*>(p_.offsets) + 2 * (first_sample + s);
    const int size[2] = {int(level.width), int(level.height)};

    Sample<Real> sample;
    int cell[2];
#pragma unroll
    for (int axis = 0; axis < 2; ++axis) {
      sample.scale[axis] = frame.unit[axis] + anchor_.size[axis] * frame.extent[axis];
      const Real pixel = anchor_.centre[axis] * frame.extent[axis] - Real(0.5) +
                         Real(offset[axis]) * sample.scale[axis];
      // Far samples land just outside. So does a NaN, but it is kept in the weights.
      const Real near = fmin(fmax(pixel, Real(-2)), Real(size[axis]));
      cell[axis] = int(floor(near));
      sample.fraction[axis] = pixel == pixel ? near - cell[axis] : pixel;
    }
    sample.attention = attention(s);
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const int right = corner % 2, down = corner / 2, x = cell[0] + right, y = cell[1] + down;
      const bool inside = x >= 0 && x < size[0] && y >= 0 && y < size[1];
      sample.footprint.token[corner] = inside ? int(level.start) + y * size[0] + x : -1;
      sample.footprint.weight[corner] = sample.attention *
                                        (right ? sample.fraction[0] : 1 - sample.fraction[0]) *
                                        (down ? sample.fraction[1] : 1 - sample.fraction[1]);
    }
    return sample;
  }

  const Problem& p_;
  Anchor<Real> anchor_;
  Real peak_ = 0, normaliser_ = 1;
};

// The host has checked the shapes that it knows. Those on the device are checked here, once.
__device__ __forceinline__ void check_levels(const Problem& p) {
  if (p.form != Form::Locations || blockIdx.x != 0 || threadIdx.x != 0) return;
  int64_t tokens = 0;
  for (int l = 0; l < p.levels; ++l) {
    const Level level = p.level(l);
    assert(level.fits(p.tokens) && "spatial_shapes and level_start_index must lie within value");
    tokens += level.height * level.width;
  }
  assert(tokens == p.tokens && "spatial_shapes must add up to value's tokens");
}

}  // namespace scarf::cuda
