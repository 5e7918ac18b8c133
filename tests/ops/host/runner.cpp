// Runs one problem, forward and backward, on kernels that are built without torch and under the
// sanitizers. test_on_host.py writes the problem to standard input and reads the results.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#ifdef __CUDA_ARCH__
#include "cuda/kernels.cu"
#else
#include "cpu/kernels.h"
// AVX-512's width in portable instructions, which any machine can run.
namespace scarf::cpu::wide {
constexpr int kVectorBytes = 64;
#include "cpu/kernels_impl.h"
#include "cpu/mlp_impl.h"
}  // namespace scarf::cpu::wide
#endif

using namespace scarf;

static int64_t read_number() {
  int64_t number;
  if (std::fread(&number, sizeof number, 1, stdin) != 1) std::abort();
  return number;
}

// Exactly as long as it must be, so that the sanitizer sees a step past either end.
static std::vector<char> read_array() {
  std::vector<char> array(read_number());
  if (!array.empty() && std::fread(array.data(), 1, array.size(), stdin) != array.size())
    std::abort();
  return array;
}

static void write_last(const std::vector<std::vector<char>>& arrays, int count) {
  for (auto array = arrays.end() - count; array != arrays.end(); ++array) {
    std::fwrite(array->data(), 1, array->size(), stdout);
  }
}

static void run(Problem& p) {
#ifdef __CUDA_ARCH__
  cuda::launch_forward(p, nullptr);
  cuda::launch_backward(p, nullptr);
#else
  const cpu::Kernels kernels = cpu::wide::kernels(p);
  for (int64_t map = 0; map < p.batch * p.heads; ++map) {
    const int64_t batch = map / p.heads, cuts[] = {0, p.queries / 3, p.queries};
    const int head = map % p.heads;
    std::vector<std::vector<char>> slabs(3, std::vector<char>(kernels.slab_bytes(p), -1));
    void* sums[] = {slabs[0].data(), slabs[1].data()};
    for (int part = 0; part < 2; ++part) {
      const cpu::Span span = {batch, head, cuts[part], cuts[part + 1]};
      void* values = kernels.packs(p, span) ? slabs[2].data() : nullptr;
      kernels.forward(p, span, values);
      kernels.backward(p, span, values, sums[part]);
    }
    kernels.reduce(p, {batch, head, 0, p.tokens}, sums, 2);
  }
#endif
}

static void run_mlp() {
#ifndef __CUDA_ARCH__
  cpu::Mlp p{};
  const int64_t rows = read_number();
  p.channels = read_number(), p.units = read_number();
  std::vector<std::vector<char>> arrays;
  const auto next = [&] {
    return reinterpret_cast<float*>(arrays.emplace_back(read_array()).data());
  };
  for (const float** input :
       {&p.input, &p.grad_output, &p.bias1, &p.bias2, &p.strips1, &p.strips2}) {
    *input = next();
  }
  const float *panels1 = next(), *panels2 = next();
  p.panels = panels2, p.output = next();
  cpu::wide::mlp_kernels().forward(p, 0, rows);
  p.panels = panels1, p.output = next();
  cpu::wide::mlp_kernels().backward(p, 0, rows, {next(), next(), next()});
  write_last(arrays, 5);
#endif
}

int main(int arguments, char**) {
  if (arguments > 1) return run_mlp(), 0;
  Problem p{};
  p.form = Form(read_number());
  p.value_type = Dtype(read_number()), p.point_type = Dtype(read_number());
  p.batch = read_number(), p.tokens = read_number(), p.queries = read_number();
  for (int* size : {&p.heads, &p.channels, &p.groups, &p.levels, &p.points}) *size = read_number();

  std::vector<std::vector<char>> arrays;
  const auto next = [&]() -> void* { return arrays.emplace_back(read_array()).data(); };
  p.spatial_shapes = static_cast<int64_t*>(next());
  p.level_starts = static_cast<int64_t*>(next());
  for (int l = 0; l < p.levels; ++l) {
    p.shapes[l] = {p.spatial_shapes[2 * l], p.spatial_shapes[2 * l + 1], p.level_starts[l]};
  }
  for (const void** input :
       {&p.value, &p.offsets, &p.scores, &p.references, &p.valid_ratios, &p.grad_output}) {
    *input = next();
  }
  for (void** result : {&p.output, &p.grad_value, &p.grad_offsets, &p.grad_scores})
    *result = next();

  run(p);
  write_last(arrays, 4);
}
