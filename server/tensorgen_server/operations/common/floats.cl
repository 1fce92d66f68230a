// Code shared by the kernels that use floating-point arithmetic.

FUNCTION u32 drop_bits(u32 bits, int count) {
  return (bits + (1u << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

FUNCTION u32 nearest_bfloat16(u32 bits) { return drop_bits(bits, 16); }

FUNCTION u32 nearest_float16(u32 bits) {
  const u32 magnitude = bits & 0x7FFFFFFF, subnormal = float_bits(bits_float(magnitude) + 0.5f) - 0x3F000000;
  return (magnitude < (113 << 23) ? subnormal : drop_bits(magnitude - (112 << 23), 13)) | ((bits & 0x80000000) >> 16);
}

// Converts the bits of a float32 to those of the nearest value in a dtype of at most 32 bits.
FUNCTION u32 narrow(const Launch* launch, u32 bits) {
  return launch->precision == 24 ? bits : launch->precision == 8 ? nearest_bfloat16(bits) : nearest_float16(bits);
}

FUNCTION float fraction32(u32 bits) { return exact_times_plus((float)bits, 0x1p-32f, 0x1p-33f); }

FUNCTION double fraction64(u64 bits) {
  return (double)(u32)(bits >> 32) * 0x1p-32 + ((double)(u32)bits + 0.5) * 0x1p-64;
}

// Defines two functions for one precision. negative_log returns -log(value * 2**-shift), and uses `less_one` near 1.
// standard_exponential turns random bits into an exponential value.
#define LOGARITHM(BITS, real, integer, FRACTION_BITS, to_bits, from_bits)                                 \
  FUNCTION real negative_log##BITS(real value, int shift, real less_one) {                                \
    const int terms = sizeof(LOG_##BITS) / sizeof(real);                                                  \
    const integer bits = to_bits(value), exponent = (bits - ROOT_HALF_##BITS) >> FRACTION_BITS;           \
    const real reduced = from_bits(bits - exponent * ((integer)1 << FRACTION_BITS)) - 1;                  \
    const real f = less_one > (real)-0.25 && less_one < (real)0.25 ? less_one : reduced;                  \
    real total = LOG_##BITS[terms - 1];                                                                   \
    _Pragma("unroll") for (int term = terms - 2; term >= 0; term--) total = total * f + LOG_##BITS[term]; \
    return (real)(shift - (int)exponent) * (real)LN2 - f * total;                                         \
  }                                                                                                       \
  FUNCTION real standard_exponential##BITS(u##BITS bits) {                                                \
    return negative_log##BITS(fraction##BITS(bits), 0, -fraction##BITS(~bits));                           \
  }

LOGARITHM(32, float, int, 23, float_bits, bits_float)
LOGARITHM(64, double, i64, 52, double_bits, bits_double)

// p is a LocationScale in the dtype's working type, where `least` is a bit pattern or 0.
enum { LINE_LOC, LINE_SCALE, LINE_LEAST };

// Clamps to `least`, which is set only for positive values. It compares bit patterns, because CUDA would treat a
// subnormal float as 0.
FUNCTION u64 at_least(const Launch* launch, u64 bits) {
  return bits > launch->p[LINE_LEAST] ? bits : launch->p[LINE_LEAST];
}

// Defines the kernels of an operation whose standard values are `standard32(bits)` and `standard64(bits)`.
#define LOCATION_SCALE_KERNELS(name, standard)                                                          \
  FUNCTION u32 name##_bits(const Launch* launch, u32 word) {                                            \
    const float loc = bits_float(launch->p[LINE_LOC]), scale = bits_float(launch->p[LINE_SCALE]);       \
    return (u32)at_least(launch, float_bits(scale_float(standard##32(word), scale, loc)));              \
  }                                                                                                     \
  FUNCTION u64 name##_single(const Launch* launch, u64 bits, u64 unused) {                              \
    return narrow(launch, name##_bits(launch, (u32)bits));                                              \
  }                                                                                                     \
  FUNCTION u64 name##_double(const Launch* launch, u64 bits, u64 unused) {                              \
    const double loc = bits_double(launch->p[LINE_LOC]), scale = bits_double(launch->p[LINE_SCALE]);    \
    return at_least(launch, double_bits(standard##64(bits) * scale + loc));                             \
  }                                                                                                     \
  FUNCTION Block name##_four(const Launch* launch, Block x) {                                           \
    const Block values = {name##_bits(launch, x.a), name##_bits(launch, x.b), name##_bits(launch, x.c), \
                          name##_bits(launch, x.d)};                                                    \
    return values;                                                                                      \
  }                                                                                                     \
  RANDOM_KERNEL(name##_1, 1, name##_single)                                                             \
  RANDOM_KERNEL(name##_2, 2, name##_double)                                                             \
  VECTOR_KERNEL(name##_float32, u32, name##_four, as_it_is)                                             \
  VECTOR_KERNEL(name##_bfloat16, u16, name##_four, nearest_bfloat16)                                    \
  VECTOR_KERNEL(name##_float16, u16, name##_four, nearest_float16)
