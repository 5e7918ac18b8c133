// Vectors of kVectorBytes, on the vector extension of GCC and Clang. Part of kernels_impl.h.

#define SCARF_INLINE inline __attribute__((always_inline))

struct BFloat16 {
  uint16_t bits;
};

template <class Real>
struct Simd {
  static constexpr int kLanes = kVectorBytes / sizeof(Real);
  using Int = std::conditional_t<sizeof(Real) == 4, int32_t, int64_t>;
  typedef Real Vec __attribute__((vector_size(kVectorBytes)));
  typedef Int Ints __attribute__((vector_size(kVectorBytes)));
  typedef std::make_unsigned_t<Int> Bits __attribute__((vector_size(kVectorBytes)));
  typedef uint16_t Shorts __attribute__((vector_size(2 * kLanes)));

  static SCARF_INLINE Vec splat(Real x) { return x - Vec{}; }

  static SCARF_INLINE Vec load(const Real* from) {
    Vec v;
    std::memcpy(&v, from, sizeof v);
    return v;
  }
  static SCARF_INLINE Vec load(const BFloat16* from) {
    Shorts s;
    std::memcpy(&s, from, sizeof s);
    return (Vec)(__builtin_convertvector(s, Bits) << 16);
  }
  static SCARF_INLINE void store(Real* to, Vec v) { std::memcpy(to, &v, sizeof v); }
  static SCARF_INLINE void store(BFloat16* to, Vec v) {
    const Bits bits = (Bits)v;
    const Bits nearest_even = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
    const Shorts s = __builtin_convertvector(v == v ? nearest_even : Bits{} + 0x7fc0, Shorts);
    std::memcpy(to, &s, sizeof s);
  }

  // These touch the first `count` elements at most. Lanes that are not loaded are 0.
  template <class T>
  static SCARF_INLINE Vec load(const T* from, int64_t count) {
    if (__builtin_expect(count >= kLanes, 1)) return load(from);
    T part[kLanes] = {};
    copy_part<kLanes / 2>(part, from, count);
    return load(part);
  }
  template <class T>
  static SCARF_INLINE void store(T* to, Vec v, int64_t count) {
    if (__builtin_expect(count >= kLanes, 1)) return store(to, v);
    T part[kLanes];
    store(part, v);
    copy_part<kLanes / 2>(to, part, count);
  }

  // Both keep a NaN in `a`.
  static SCARF_INLINE Vec max(Vec a, Vec b) { return b > a ? b : a; }
  static SCARF_INLINE Vec min(Vec a, Vec b) { return b < a ? b : a; }

  static SCARF_INLINE Vec to_real(Ints i) { return __builtin_convertvector(i, Vec); }
  static SCARF_INLINE Ints floor(Vec x) {
    const Ints truncated = __builtin_convertvector(x, Ints);
    return truncated + (x < to_real(truncated));
  }

  // exp(x) for x <= 0, to float's precision: 2^n times a Taylor series on |r| <= ln(2) / 2.
  static SCARF_INLINE Vec exp(Vec x) {
    if constexpr (sizeof(Real) == 8) {
      for (int i = 0; i < kLanes; ++i) x[i] = std::exp(x[i]);
      return x;
    } else {
      x = max(x, splat(-88.f));  // here n is -127, whose power of two has the bits of 0
      const float magic = 12582912.f + 127.f;  // adding it leaves n + 127 in the low bits
      const Vec shifted = x * 1.44269504f + magic, n = shifted - magic;
      const Vec r = x - n * 0.693359375f + n * 2.12194440e-4f, r2 = r * r;
      const Vec high = (r * (1.f / 120) + 1.f / 24) + r2 * (1.f / 720);
      const Vec series = (r + 1.f) + r2 * ((r * (1.f / 6) + 0.5f) + r2 * high);
      return series * (Vec)((Bits)shifted << 23);
    }
  }

  // (x0 y0 x1 y1 ...) in two vectors to the vector of one axis, and back.
  template <int Axis>
  static SCARF_INLINE Vec unzip(Vec low, Vec high) {
    return shuffle<Unzip<Axis>>(low, high);
  }
  template <int Half>
  static SCARF_INLINE Vec zip(Vec x, Vec y) {
    return shuffle<Zip<Half>>(x, y);
  }

  // The sum, or the maximum, in every lane.
  template <int Bit = kLanes / 2>
  static SCARF_INLINE Vec sum_across(Vec v) {
    if constexpr (Bit == 0)
      return v;
    else
      return sum_across<Bit / 2>(v + shuffle<Flip<Bit>>(v, v));
  }
  template <int Bit = kLanes / 2>
  static SCARF_INLINE Vec max_across(Vec v) {
    if constexpr (Bit == 0)
      return v;
    else
      return max_across<Bit / 2>(max(v, shuffle<Flip<Bit>>(v, v)));
  }

  // Lane i of the result is the sum of v[i]'s lanes, for one shuffle a vector.
  template <int Bit = kLanes / 2>
  static SCARF_INLINE Vec sum_each(const Vec* v) {
    if constexpr (Bit == 0) {
      return *v;
    } else {
      const Vec a = sum_each<Bit / 2>(v), b = sum_each<Bit / 2>(v + Bit);
      const Vec crossed = shuffle<Pick<Bit>>(b, a);
      return shuffle<Pick<Bit>>(a, b) + shuffle<Flip<Bit>>(crossed, crossed);
    }
  }

 private:
  template <int Axis>
  struct Unzip {
    static constexpr int from(int i) { return 2 * i + Axis; }
  };
  template <int Half>
  struct Zip {
    static constexpr int from(int i) { return (i + Half * kLanes) / 2 + i % 2 * kLanes; }
  };
  template <int Bit>
  struct Flip {
    static constexpr int from(int i) { return i ^ Bit; }
  };
  template <int Bit>
  struct Pick {
    static constexpr int from(int i) { return i & Bit ? i + kLanes : i; }
  };

  template <class Pattern, int... I>
  static SCARF_INLINE Vec shuffle(Vec a, Vec b, std::integer_sequence<int, I...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Pattern::from(I)...);
#else
    constexpr Ints lanes = {Pattern::from(I)...};
    return __builtin_shuffle(a, b, lanes);
#endif
  }
  template <class Pattern>
  static SCARF_INLINE Vec shuffle(Vec a, Vec b) {
    return shuffle<Pattern>(a, b, std::make_integer_sequence<int, kLanes>{});
  }

  // Copies count < 2 * Size elements with moves of fixed size, which need no call to memcpy.
  template <int Size, class T>
  static SCARF_INLINE void copy_part(T* to, const T* from, int64_t count) {
    if constexpr (Size > 0) {
      if (count >= Size) {
        std::memcpy(to, from, Size * sizeof(T));
        to += Size, from += Size, count -= Size;
      }
      copy_part<Size / 2>(to, from, count);
    }
  }
};
