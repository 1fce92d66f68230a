// The few words in which CUDA and OpenCL C differ.

#ifdef __OPENCL_VERSION__

#pragma OPENCL FP_CONTRACT OFF
#if HAS_FLOATS
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;
typedef long i64;

#define KERNEL __kernel void
#define FUNCTION static inline
#define GLOBAL __global
#define CONSTANT __constant
#define THREAD ((u64)get_global_id(0))
#define THREADS ((u64)get_global_size(0))

#define multiply_high32(a, b) ((u32)(((u64)(a) * (b)) >> 32))
#define multiply_high64(a, b) mul_hi((u64)(a), (u64)(b))
#define leading_zeros(a) ((int)clz((u64)(a)))
#define float_below(a) convert_float_rtn(a)
#define float_bits(a) as_uint(a)
#define bits_float(a) as_float((u32)(a))
#define double_bits(a) as_ulong(a)
#define bits_double(a) as_double((u64)(a))
#define four_words(a, b, c, d) ((uint4)(a, b, c, d))
#define exact_times_plus(a, b, c) ((a) * (b) + (c))
#define scale_float(z, std, mean) ((z) * (std) + (mean))
#define double_to_float(a) ((float)(a))

#else  // compiled with --fmad=false

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define KERNEL extern "C" __global__ void
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define CONSTANT static __constant__ const
#define THREAD ((u64)blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS ((u64)gridDim.x * blockDim.x)

#define multiply_high32(a, b) __umulhi(a, b)
#define multiply_high64(a, b) __umul64hi(a, b)
#define leading_zeros(a) __clzll(a)
#define float_below(a) __int2float_rd(a)
#define float_bits(a) __float_as_uint(a)
#define bits_float(a) __uint_as_float(a)
#define double_bits(a) ((u64)__double_as_longlong(a))
#define bits_double(a) __longlong_as_double(a)
#define four_words(a, b, c, d) make_uint4(a, b, c, d)
#define exact_times_plus(a, b, c) __fmaf_rn(a, b, c)  // where the product is exact, fusing changes no bit

// CuPy always compiles with -ftz=true. The two places where a float can be subnormal say their instructions in full.
FUNCTION float scale_float(float z, float std, float mean) {
  asm("mul.rn.f32 %0, %0, %1;" : "+f"(z) : "f"(std));
  asm("add.rn.f32 %0, %0, %1;" : "+f"(z) : "f"(mean));
  return z;
}

FUNCTION float double_to_float(double wide) {
  float narrow;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(narrow) : "d"(wide));
  return narrow;
}

#endif
