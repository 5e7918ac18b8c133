// From offsets and scores to each sample's four tokens and their weights. Part of kernels_impl.h.

// Holds a tile of rows, a vector of samples at a time. Each step runs over the whole tile, so
// that one row's chain of dependent operations overlaps with the next row's.
template <class Real, class Point>
class Footprints {
  using S = Simd<Real>;
  using Vec = typename S::Vec;
  using Ints = typename S::Ints;
  using Bits = typename S::Bits;
  static constexpr int kLanes = S::kLanes;
  static constexpr int kTileBytes = 8192;  // leaves most of the first-level cache to the values

 public:
  // Corners run top left, top right, bottom left, bottom right.
  struct alignas(kVectorBytes) Block {
    Ints token[4];  // -1 outside the map
    Vec weight[4];
    Vec attention;
    Vec fraction[2], scale[2];  // scale is d(pixel) / d(offset)
  };

  const int blocks;        // a row
  const int tile_queries;  // the most that fill() takes

  Footprints(const Problem& problem, const Span& span)
      : blocks((problem.samples() + kLanes - 1) / kLanes),
        tile_queries(std::max<int>(1, kTileBytes / (sizeof(Block) * blocks * problem.groups))),
        p_(problem),
        span_(span),
        total_(p_.sample_index(p_.batch, 0, 0, 0)),
        lanes_(new Lanes[blocks]()),
        tile_(new Block[tile_queries * p_.groups * blocks]),
        rows_(new Row[tile_queries * p_.groups]) {
    for (int s = 0; s < p_.samples(); ++s) {
      const Level level = p_.level(s / p_.points);
      const Frame<Real> frame = frame_of<Real>(p_, span.batch, s / p_.points, level);
      Lanes& lanes = lanes_[s / kLanes];
      const int i = s % kLanes;
      lanes.used[i] = -1;
      lanes.start[i] = level.start;
      for (int axis = 0; axis < 2; ++axis) {
        lanes.size[axis][i] = axis ? level.height : level.width;
        lanes.limit[axis][i] = lanes.size[axis][i];
        lanes.extent[axis][i] = frame.extent[axis];
        lanes.unit[axis][i] = frame.unit[axis];
      }
    }
  }

  // Row r of the tile is group r % groups of query first + r / groups.
  Block* row(int r) const { return &tile_[r * blocks]; }

  void fill(int64_t first, int queries) {
    int rows = 0;
    for (int64_t query = first; query < first + queries; ++query) {
      const Anchor<Real> anchor = anchor_of<Real>(p_, span_.batch, query);
      for (int group = 0; group < p_.groups; ++group, ++rows) {
        rows_[rows].anchor = anchor;
        rows_[rows].index = p_.sample_index(span_.batch, query, span_.head, group);
      }
    }
    for (int r = 0; r < rows; ++r) read_scores(r);
    if (p_.softmax()) {
      for (int r = 0; r < rows; ++r) exponentiate(r);
    }
    for (int r = 0; r < rows; ++r) locate(r);
  }

 private:
  // What each lane's level contributes. Unused lanes have size 0, so they are outside the map.
  struct alignas(kVectorBytes) Lanes {
    Ints used, start, size[2];
    Vec limit[2], extent[2], unit[2];
  };
  struct alignas(kVectorBytes) Row {
    Vec peak, normaliser;
    Anchor<Real> anchor;
    int64_t index;
  };

  // Loads run past a row's end into the next row, and are masked. Only the array's end is minded.
  SCARF_INLINE void read_scores(int r) {
    const Point* scores = static_cast<const Point*>(p_.scores);
    const Vec unused = S::splat(p_.softmax() ? -std::numeric_limits<Real>::infinity() : 0);
    Vec peak = unused;
    int64_t at = rows_[r].index;
    for (int k = 0; k < blocks; ++k, at += kLanes) {
      const Vec score = lanes_[k].used ? S::load(scores + at, total_ - at) : unused;
      row(r)[k].attention = score;
      peak = S::max(peak, score);
    }
    rows_[r].peak = S::max_across(peak);
    rows_[r].normaliser = S::splat(1);
  }

  SCARF_INLINE void exponentiate(int r) {
    Block* block = row(r);
    const Vec peak = rows_[r].peak;
    Vec sum = {};
    for (int k = 0; k < blocks; ++k) sum += block[k].attention = S::exp(block[k].attention - peak);
    rows_[r].normaliser = Real(1) / S::sum_across(sum);
  }

  SCARF_INLINE void locate(int r) {
    const Point* offsets = static_cast<const Point*>(p_.offsets);
    const Row& info = rows_[r];
    int64_t at = 2 * info.index;
    for (int k = 0; k < blocks; ++k, at += 2 * kLanes) {
      const Lanes& lanes = lanes_[k];
      Block& block = row(r)[k];
      const int64_t left = 2 * total_ - at;
      const Vec low = S::load(offsets + at, left);
      const Vec high = left > kLanes ? S::load(offsets + at + kLanes, left - kLanes) : Vec{};
      const Vec offset[2] = {S::template unzip<0>(low, high), S::template unzip<1>(low, high)};

      Bits cell[2];
      Ints outside[2][2];
      Vec fraction[2];
      for (int axis = 0; axis < 2; ++axis) {
        const Vec scale = lanes.unit[axis] + info.anchor.size[axis] * lanes.extent[axis];
        Vec pixel =
            info.anchor.centre[axis] * lanes.extent[axis] - Real(0.5) + offset[axis] * scale;
        // Far samples land just outside. A NaN passes the clamp and reaches the weights.
        pixel = lanes.used ? S::min(S::max(pixel, S::splat(-2)), lanes.limit[axis]) : Vec{};
        const Ints near = S::floor(pixel), far = (Ints)((Bits)near + 1);
        outside[axis][0] = (near < 0) | ~(near < lanes.size[axis]);
        outside[axis][1] = (far < 0) | ~(far < lanes.size[axis]);
        cell[axis] = (Bits)near;
        block.fraction[axis] = fraction[axis] = pixel - S::to_real(near);
        block.scale[axis] = scale;
      }

      const Vec attention = block.attention *= info.normaliser;
      const Vec lower = attention * fraction[1];
      Bits token = (Bits)lanes.start + cell[1] * (Bits)lanes.size[0] + cell[0];
      for (int y = 0; y < 2; ++y, token += (Bits)lanes.size[0]) {
        const Vec both = y ? lower : attention - lower, right = both * fraction[0];
        block.weight[2 * y] = both - right;
        block.weight[2 * y + 1] = right;
        block.token[2 * y] = (Ints)token | outside[1][y] | outside[0][0];
        block.token[2 * y + 1] = (Ints)(token + 1) | outside[1][y] | outside[0][1];
      }
    }
  }

  const Problem& p_;
  const Span span_;
  const int64_t total_;
  const std::unique_ptr<Lanes[]> lanes_;
  const std::unique_ptr<Block[]> tile_;
  const std::unique_ptr<Row[]> rows_;
};
