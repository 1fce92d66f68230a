// Uniform: p is a FloatGrid and its span as a shift, or an IntegerRange.
enum { BASE, SPAN, EXPONENT, SPAN_SHIFT };

FUNCTION u64 uniform_float(const Launch* launch, u64 bits, u64 unused) {
  return round_down(launch, (i64)(launch->p[BASE] + multiply_high64(bits, launch->p[SPAN])), (int)launch->p[EXPONENT]);
}

FUNCTION u64 uniform_integer(const Launch* launch, u64 bits, u64 unused) {
  return launch->p[BASE] + multiply_high64(bits, launch->p[SPAN]);
}

FUNCTION u64 uniform_wide_integer(const Launch* launch, u64 lower, u64 upper) {
  const u64 span = launch->p[SPAN];
  if (span == 0) return launch->p[BASE] + upper;
  return launch->p[BASE] + multiply_high64(upper, span) + (multiply_high64(lower, span) > ~(upper * span));
}

RANDOM_KERNEL(uniform_floats_1, 1, uniform_float)
RANDOM_KERNEL(uniform_floats_2, 2, uniform_float)
RANDOM_KERNEL(uniform_integers_2, 2, uniform_integer)
RANDOM_KERNEL(uniform_integers_4, 4, uniform_wide_integer)

// float32 in whole, aligned blocks with no subnormal values, one 16-byte store at a time. The offset is a shift where
// the span is a power of two, since the multiplier is what Philox waits for.
#define QUAD_KERNEL(name, offset)                                                                    \
  KERNEL name(ARGUMENTS) {                                                                           \
    const float step = bits_float((u32)(127 + launch.p[EXPONENT]) << 23);                            \
    const int base = (int)launch.p[BASE];                                                            \
    for (u64 task = THREAD; task < launch.count / 4; task += THREADS) {                              \
      const Block x = philox(&launch, launch.position / 4 + task);                                   \
      ((GLOBAL float4*)out)[task] = four_floats(                                                     \
          float_below(base + (int)offset(x.a)) * step, float_below(base + (int)offset(x.b)) * step,  \
          float_below(base + (int)offset(x.c)) * step, float_below(base + (int)offset(x.d)) * step); \
    }                                                                                                \
  }
#define SHIFTED(word) (word >> (u32)launch.p[SPAN_SHIFT])
#define SCALED(word)                                                                                 \
  (((u64)word * (u32)(launch.p[SPAN] >> 32) + multiply_high32(word, (u32)launch.p[SPAN])) >> 32)

QUAD_KERNEL(uniform_quads_shifted, SHIFTED)
QUAD_KERNEL(uniform_quads_scaled, SCALED)
