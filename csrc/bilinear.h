// A bilinear patch's value and slopes. It is included inside a kernel's namespace, so that T may
// be a vector of that kernel's instruction set as well as a number.

template <class T>
struct Slopes {
  T value, x, y;
};

// Corners run top left, top right, bottom left, bottom right.
template <class T>
SCARF_SHARED Slopes<T> interpolate(const T (&corners)[4], const T (&fraction)[2]) {
  const T top_slope = corners[1] - corners[0], bottom_slope = corners[3] - corners[2];
  const T top = corners[0] + fraction[0] * top_slope;
  const T slope_y = corners[2] + fraction[0] * bottom_slope - top;
  return {top + fraction[1] * slope_y, top_slope + fraction[1] * (bottom_slope - top_slope),
          slope_y};
}
