// Just enough of CUDA to run csrc/cuda/kernels.cu on the host. A warp is 32 threads that meet at
// a barrier for every shuffle and __syncwarp. Warps run one after another, which is a valid
// schedule, since the kernels never synchronise a whole block.
#pragma once

#include <algorithm>
#include <atomic>
#include <barrier>
#include <cmath>
#include <cstdint>
#include <thread>
#include <vector>

#define CUDART_VERSION 12090
#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(threads)
#define __shared__ static

using std::exp, std::floor, std::fmax, std::fmin, std::min;

using cudaError_t = int;
using cudaStream_t = void*;

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

inline thread_local dim3 threadIdx, blockIdx, gridDim;

namespace shim {
inline std::barrier<> warp(32);
inline double exchange[2][32];
inline thread_local unsigned shuffles;
}  // namespace shim

inline void __syncwarp() { shim::warp.arrive_and_wait(); }

template <class T>
T __shfl_xor_sync(unsigned, T value, int bit) {
  double* slots = shim::exchange[shim::shuffles++ % 2];
  slots[threadIdx.x % 32] = value;
  __syncwarp();
  return slots[threadIdx.x % 32 ^ bit];
}

template <class T>
void atomicAdd(T* to, T value) {
  std::atomic_ref<T>(*to).fetch_add(value);
}
inline void atomicAdd(float4* to, float4 value) {
  atomicAdd(&to->x, value.x), atomicAdd(&to->y, value.y);
  atomicAdd(&to->z, value.z), atomicAdd(&to->w, value.w);
}

template <class Kernel, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Kernel kernel,
                               Arguments... arguments) {
  // Fewer blocks than were asked for, so that the kernels' loop over tiles runs too.
  const unsigned blocks = std::min(config->gridDim.x, 3u);
  std::vector<std::jthread> lanes;
  for (unsigned lane = 0; lane < 32; ++lane) {
    lanes.emplace_back([=] {
      gridDim.x = blocks;
      for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
        for (threadIdx.x = lane; threadIdx.x < config->blockDim.x; threadIdx.x += 32) {
          kernel(arguments...);
          __syncwarp();
        }
      }
    });
  }
  return 0;
}
