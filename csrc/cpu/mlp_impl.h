// The kernels of relu_mlp. Each instruction set includes this after kernels_impl.h.
//
// The hidden layer exists only as one tile of kRows rows by kUnits units, which stays in the cache.
// A bit marks each unit that the ReLU lets through, and the products after it visit only those.

namespace {

struct ReluMlp {
  using S = Simd<float>;
  using Vec = S::Vec;
  static constexpr int kLanes = S::kLanes, kUnits = Mlp::kUnits;
  static constexpr int kStrip = 2 * kLanes, kBand = 6;  // a dense product's sums fill 12 registers
  static constexpr int kPiece = 8 * kLanes;             // and a sparse one's 8
  static constexpr int kRows = 60;                      // whole bands, whose bits fit a word
  static constexpr int kStride = kUnits + 16;           // spreads a column over the cache's sets

  struct alignas(64) Tile {
    float at[kRows][kStride];
  };

  // Some rows of all channels, as (pieces, kRows, kPiece).
  class Block {
   public:
    explicit Block(int channels) : channels_(channels), vectors_(new Aligned[size() / kLanes]) {}
    float* piece(int channel) const { return &vectors_[0].lanes[0] + channel * kRows; }
    void clear() { std::fill_n(piece(0), size(), 0.f); }
    void read(const float* from, int rows, int stride) {
      each(rows,
           [&](float* own, int r, int c) { std::copy_n(from + r * stride + c, kPiece, own); });
    }
    void write(float* to, int rows) const {
      each(rows,
           [&](float* own, int r, int c) { std::copy_n(own, kPiece, to + r * channels_ + c); });
    }

   private:
    struct alignas(kVectorBytes) Aligned {
      float lanes[kLanes];
    };
    int size() const { return channels_ * kRows; }
    template <class Visit>
    void each(int rows, Visit visit) const {
      for (int r = 0; r < rows; ++r) {
        for (int c = 0; c < channels_; c += kPiece) visit(piece(c) + r * kPiece, r, c);
      }
    }
    int channels_;
    std::unique_ptr<Aligned[]> vectors_;
  };

  // tile = bias + rows of `from` times `strips`.
  static void dense(const float* from, int rows, int channels, const float* strips,
                    const float* bias, Tile& tile) {
    for (int unit = 0; unit < kUnits; unit += kStrip, strips += channels * kStrip) {
      for (int first = 0; first < rows; first += kBand) {
        const float* row[kBand];
        Vec sum[kBand][2];
        for (int r = 0; r < kBand; ++r) {
          row[r] = from + std::min(first + r, rows - 1) * channels;
          for (int v = 0; v < 2; ++v) sum[r][v] = bias ? S::load(bias + unit + v * kLanes) : Vec{};
        }
#pragma GCC unroll 4
        for (int64_t c = 0; c < channels; ++c) {
          const Vec low = S::load(strips + c * kStrip),
                    high = S::load(strips + c * kStrip + kLanes);
          for (int r = 0; r < kBand; ++r) {
            sum[r][0] += row[r][c] * low;
            sum[r][1] += row[r][c] * high;
          }
        }
        for (int r = 0; r < kBand; ++r) {
          for (int v = 0; v < 2; ++v) S::store(tile.at[first + r] + unit + v * kLanes, sum[r][v]);
        }
      }
    }
  }

  // sums[i] += factors[i * Down + j * Across] * panel[j], for each bit j of words[i].
  template <int Down, int Across>
  static void sparse(const uint64_t* words, int count, const float* factors, const float* panel,
                     float* sums) {
    for (int i = 0; i < count; ++i, factors += Down, sums += kPiece) {
      Vec sum[8];
      for (int v = 0; v < 8; ++v) sum[v] = S::load(sums + v * kLanes);
      for (uint64_t word = words[i]; word; word &= word - 1) {
        const uint64_t j = __builtin_ctzll(word);
        const float factor = factors[j * Across];
        const float* row = panel + j * kPiece;
        for (int v = 0; v < 8; ++v) sum[v] += factor * S::load(row + v * kLanes);
      }
      for (int v = 0; v < 8; ++v) S::store(sums + v * kLanes, sum[v]);
    }
  }

  static SCARF_INLINE S::Bits passes(const float* hidden) {
    return ~(S::Bits)(S::load(hidden) <= 0);  // a NaN does, as in torch
  }

  // For each row, its units that pass.
  static void mark_rows(const Tile& hidden, int rows, uint64_t* words) {
    S::Bits lane_bits;
    for (int i = 0; i < kLanes; ++i) lane_bits[i] = 1u << i;
    for (int r = 0; r < rows; ++r) {
      words[r] = 0;
      for (int half = 0; half < kUnits; half += 32) {
        S::Bits bits = {};
        for (int u = 0; u < 32; u += kLanes)
          bits |= passes(hidden.at[r] + half + u) & lane_bits << u;
        uint32_t all = 0;
        for (int i = 0; i < kLanes; ++i) all |= bits[i];
        words[r] |= uint64_t(all) << half;
      }
    }
  }

  // For each unit, the rows where it passes. Adds their gradients to its bias's.
  static void mark_units(const Tile& hidden, const Tile& grad, int rows, uint64_t* words,
                         float* grad_bias) {
    for (int u = 0; u < kUnits; u += kLanes) {
      S::Bits halves[2] = {};
      Vec sum = {};
      for (int half = 0; half < 2; ++half) {
        for (int r = 32 * half; r < std::min(rows, 32 * half + 32); ++r) {
          const S::Bits passed = passes(hidden.at[r] + u);
          halves[half] |= passed & 1u << r % 32;
          sum += (Vec)(passed & (S::Bits)S::load(grad.at[r] + u));
        }
      }
      for (int i = 0; i < kLanes; ++i) words[u + i] = halves[0][i] | uint64_t(halves[1][i]) << 32;
      S::store(grad_bias + u, S::load(grad_bias + u) + sum);
    }
  }

  // sums += the marked part of `tile`, times the weights of its units.
  static void project(const Tile& tile, const uint64_t* words, int rows, int channels,
                      const float* panels, Block& sums) {
    for (int c = 0; c < channels; c += kPiece) {
      sparse<kStride, 1>(words, rows, tile.at[0], panels + c * kUnits, sums.piece(c));
    }
  }

  static void forward(const Mlp& p, int64_t begin, int64_t end) {
    const int channels = p.channels;
    Block output(channels);
    Tile hidden;
    uint64_t words[kUnits];
    for (int64_t first = begin; first < end; first += kRows) {
      const int rows = std::min<int64_t>(kRows, end - first);
      output.read(p.bias2, rows, 0);
      for (int64_t unit = 0; unit < p.units; unit += kUnits) {
        dense(p.input + first * channels, rows, channels, p.strips1 + unit * channels,
              p.bias1 + unit, hidden);
        mark_rows(hidden, rows, words);
        project(hidden, words, rows, channels, p.panels + unit * channels, output);
      }
      output.write(p.output + first * channels, rows);
    }
  }

  static void backward(const Mlp& p, int64_t begin, int64_t end, const Mlp::Sums& sums) {
    const int channels = p.channels;
    Block input(channels), grad_output(channels), grad_input(channels);
    Tile hidden, grad;
    uint64_t words[kUnits];
    for (int64_t first = begin; first < end; first += kRows) {
      const int rows = std::min<int64_t>(kRows, end - first);
      const int64_t at = first * channels;
      input.read(p.input + at, rows, channels);
      grad_output.read(p.grad_output + at, rows, channels);
      grad_input.clear();
      for (int64_t unit = 0; unit < p.units; unit += kUnits) {
        const int64_t weights = unit * channels;
        dense(p.input + at, rows, channels, p.strips1 + weights, p.bias1 + unit, hidden);
        dense(p.grad_output + at, rows, channels, p.strips2 + weights, nullptr, grad);
        mark_rows(hidden, rows, words);
        project(grad, words, rows, channels, p.panels + weights, grad_input);
        mark_units(hidden, grad, rows, words, sums.bias1 + unit);
        for (int c = 0; c < channels; c += kPiece) {
          const int64_t panel = weights + c * kUnits;
          sparse<1, kStride>(words, kUnits, grad.at[0], input.piece(c), sums.weight1 + panel);
          sparse<1, kStride>(words, kUnits, hidden.at[0], grad_output.piece(c),
                             sums.weight2 + panel);
        }
      }
      grad_input.write(p.output + at, rows);
    }
  }
};

}  // namespace

MlpKernels mlp_kernels() {
  return {ReluMlp::kStrip, ReluMlp::kPiece, ReluMlp::forward, ReluMlp::backward};
}
