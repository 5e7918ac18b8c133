// The kernels for any processor: 16-byte vectors are SSE2 on x86-64 and NEON on Arm.
#include "kernels.h"

namespace scarf::cpu::portable {
constexpr int kVectorBytes = 16;
#include "kernels_impl.h"
#include "mlp_impl.h"
}  // namespace scarf::cpu::portable
