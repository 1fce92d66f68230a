// Enough of CUDA for a C++ compiler to run the CUDA dialect on the host, one thread after another.
#include <cmath>
#include <cstring>

#define __global__
#define __device__
#define __constant__
#define __forceinline__ inline

struct Dimension {
  unsigned x;
};
static thread_local Dimension blockIdx, blockDim, threadIdx, gridDim;

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
static uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }

template <typename To, typename From> static To bits_as(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}
#define __float_as_uint bits_as<unsigned, float>
#define __uint_as_float bits_as<float, unsigned>
#define __double_as_longlong bits_as<long long, double>
#define __longlong_as_double bits_as<double, long long>
#define __fmaf_rn std::fmaf

static int max(int a, int b) { return a > b ? a : b; }
static int __clzll(unsigned long long a) { return a ? __builtin_clzll(a) : 64; }
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
static float __int2float_rd(int a) { return (double)(float)a > a ? std::nextafterf(a, -INFINITY) : (float)a; }

template <typename Out, typename Walk, typename Table, typename Launch>
static void run_grid(void (*kernel)(Out, Walk, Table, Launch), unsigned blocks, void** arguments) {
  Launch launch;
  std::memcpy(&launch, arguments[3], sizeof launch);
  gridDim = {blocks}, blockDim = {3};
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++)
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
      kernel((Out)arguments[0], (Walk)arguments[1], (Table)arguments[2], launch);
}
