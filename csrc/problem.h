// What the sampling core computes, in terms that every device shares. No torch headers here.
//
// A row is one (batch, query, head, group). It reads levels * points bilinear samples of that
// head's channels and sums them with weights. The operators differ only in the Form: how a
// sample's place and weight follow from the offsets and scores.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define SCARF_SHARED __host__ __device__ __forceinline__
#else
#define SCARF_SHARED inline
#endif

namespace scarf {

constexpr int kMaxLevels = 16;     // of shapes passed by value
constexpr int kMaxSide = 1 << 24;  // float holds every pixel index up to here

enum class Dtype { Float, Double, Half, BFloat16 };

enum class Form {
  Locations,  // offsets are places in [0, 1], and scores are the weights themselves
  Points,     // offsets are pixels from a reference point; scores are logits, here and below
  Boxes,      // offsets are units of size / (2 * points) from a reference box's centre
  Pixels,     // offsets are pixels from the query's own pixel
};

struct Level {
  int64_t height, width, start;

  SCARF_SHARED bool fits(int64_t tokens) const {
    return height >= 0 && width >= 0 && start >= 0 && height <= kMaxSide && width <= kMaxSide &&
           start <= tokens - height * width;
  }
};

// All arrays are contiguous. "Real" is double for double values, and float otherwise.
struct Problem {
  Form form;
  Dtype value_type;  // of value, output and grad_output
  Dtype point_type;  // of offsets, scores and their gradients: value_type or Real
  int64_t batch, tokens, queries;
  int heads, channels, groups, levels, points;

  // Form::Locations finds its levels in the device's memory, the other forms in `shapes`.
  const int64_t* spatial_shapes;
  const int64_t* level_starts;
  Level shapes[kMaxLevels];

  const void* value;         // (batch, tokens, heads, channels)
  const void* offsets;       // (batch, queries, heads, groups, levels, points, 2)
  const void* scores;        // (batch, queries, heads, groups, levels, points)
  const void* references;    // (batch, queries, 2 or 4), Real
  const void* valid_ratios;  // (batch, levels, 2), Real
  void* output;              // (batch, groups, queries, heads, channels)

  const void* grad_output;
  void* grad_value;
  void* grad_offsets;
  void* grad_scores;

  SCARF_SHARED int samples() const { return levels * points; }
  SCARF_SHARED bool softmax() const { return form != Form::Locations; }

  SCARF_SHARED Level level(int l) const {
    if (form != Form::Locations) return shapes[l];
    return {spatial_shapes[2 * l], spatial_shapes[2 * l + 1], level_starts[l]};
  }
  SCARF_SHARED int64_t value_index(int64_t b, int64_t token, int head) const {
    return ((b * tokens + token) * heads + head) * channels;
  }
  SCARF_SHARED int64_t sample_index(int64_t b, int64_t query, int head, int group) const {
    return (((b * queries + query) * heads + head) * groups + group) * samples();
  }
  SCARF_SHARED int64_t output_index(int64_t b, int64_t query, int head, int group) const {
    return (((b * groups + group) * queries + query) * heads + head) * channels;
  }
};

// Along each axis, every form puts a sample at the pixel
//     anchor.centre * frame.extent - 0.5 + offset * (frame.unit + anchor.size * frame.extent),
// where the anchor belongs to the query and the frame to the level.
template <class Real>
struct Anchor {
  Real centre[2], size[2];
};

template <class Real>
struct Frame {
  Real extent[2], unit[2];
};

template <class Real>
SCARF_SHARED Anchor<Real> anchor_of(const Problem& p, int64_t b, int64_t query) {
  const Real* references = static_cast<const Real*>(p.references);
  if (p.form == Form::Points) {
    const Real* r = references + 2 * (b * p.queries + query);
    return {{r[0], r[1]}, {0, 0}};
  }
  if (p.form == Form::Boxes) {
    const Real* r = references + 4 * (b * p.queries + query);
    const Real step = Real(0.5) / p.points;
    return {{r[0], r[1]}, {r[2] * step, r[3] * step}};
  }
  if (p.form == Form::Pixels) {
    const uint32_t pixel = query, width = p.shapes[0].width;
    return {{int(pixel % width) + Real(0.5), int(pixel / width) + Real(0.5)}, {0, 0}};
  }
  return {{0, 0}, {0, 0}};
}

template <class Real>
SCARF_SHARED Frame<Real> frame_of(const Problem& p, int64_t b, int l, const Level& level) {
  const Real width = int(level.width), height = int(level.height);
  if (p.form == Form::Locations) return {{0, 0}, {width, height}};
  if (p.form == Form::Pixels) return {{1, 1}, {1, 1}};
  const Real* ratio = static_cast<const Real*>(p.valid_ratios) + 2 * (b * p.levels + l);
  const Real unit = p.form == Form::Points;
  return {{ratio[0] * width, ratio[1] * height}, {unit, unit}};
}

}  // namespace scarf
