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

// The remaining kernels need a grid whose step is a normal float32.
FUNCTION u32 single_at(const Launch* launch, u32 offset) {
  const float step = bits_float((u32)(127 + launch->p[EXPONENT]) << 23);
  return float_bits(float_below((int)((u32)launch->p[BASE] + offset)) * step);
}

FUNCTION u32 scaled(const Launch* launch, u32 word) {
  const u64 span = launch->p[SPAN];
  return single_at(launch, ((u64)word * (u32)(span >> 32) + multiply_high32(word, (u32)span)) >> 32);
}

// A power-of-two span uses a shift, because Philox is already limited by the multiplier.
FUNCTION u32 shifted(const Launch* launch, u32 word) { return single_at(launch, word >> (u32)launch->p[SPAN_SHIFT]); }

FUNCTION u32 bfloat16_below(u32 bits) { return (bits + ((u32)((int)bits >> 31) >> 16)) >> 16; }

// Rounds down to float16. The value must be a multiple of the smallest float16, which is the ulp of 0.5f.
FUNCTION u32 float16_below(u32 bits) {
  const u32 negative = (int)bits >> 31, magnitude = bits & 0x7FFFFFFF;
  const u32 subnormal = float_bits(bits_float(magnitude) + 0.5f) - 0x3F000000;
  const u32 normal = (magnitude - (112 << 23) + (negative & 0x1FFF)) >> 13;
  return (magnitude < (113 << 23) ? subnormal : normal) | (negative & 0x8000);
}

#define UNIFORM_KERNELS(way)                                                                       \
  FUNCTION Block four_##way(const Launch* launch, Block x) {                                       \
    const Block values = {way(launch, x.a), way(launch, x.b), way(launch, x.c), way(launch, x.d)}; \
    return values;                                                                                 \
  }                                                                                                \
  VECTOR_KERNEL(uniform_##way##_float32, u32, four_##way, as_it_is)                                \
  VECTOR_KERNEL(uniform_##way##_bfloat16, u16, four_##way, bfloat16_below)                         \
  VECTOR_KERNEL(uniform_##way##_float16, u16, four_##way, float16_below)

UNIFORM_KERNELS(shifted)
UNIFORM_KERNELS(scaled)
