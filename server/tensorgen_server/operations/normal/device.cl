// Normal: p is a Bell, then the bits of its mean and std as float32.

#define BELL(field) bits_double(launch->p[field])
enum { MEAN, STD, LEAST, MOST, BELOW, BELOW_WIDTH, ABOVE, ABOVE_WIDTH, CENTRE, CENTRE_WIDTH, SHIFT, WORDS, MEAN32, STD32 };

FUNCTION u32 drop_bits(u32 bits, int count) {
  return (bits + (1u << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

// The bits of the nearest value of a dtype of at most 32 bits.
FUNCTION u32 narrow(const Launch* launch, float value) {
  const u32 bits = float_bits(value), magnitude = bits & 0x7FFFFFFF;
  if (launch->precision == 24) return bits;
  if (launch->precision == 8) return drop_bits(bits, 16);
  const u32 subnormal = float_bits(bits_float(magnitude) + 0.5f) - 0x3F000000;
  const u32 half_bits = magnitude < (113 << 23) ? subnormal : drop_bits(magnitude - (112 << 23), 13);
  return half_bits | ((bits & 0x80000000) >> 16);
}

// Q(w), where w = -log(product * 2**-shift), in one precision.
#define QUANTILE_RATIO(name, real, integer, FRACTION_BITS, to_bits, from_bits, ROOT_HALF, LOG, PIECES)     \
  FUNCTION real name(real product, int shift) {                                                            \
    const int log_terms = sizeof(LOG) / sizeof(real), terms = sizeof(PIECES[0]) / sizeof(real);            \
    const integer unit = (integer)1 << FRACTION_BITS, one = to_bits((real)1), bits = to_bits(product);     \
    const integer exponent = (bits - ROOT_HALF) >> FRACTION_BITS;                                          \
    const real f = from_bits(bits - exponent * unit) - 1;                                                  \
    real total = LOG[log_terms - 1];                                                                       \
    _Pragma("unroll") for (int term = log_terms - 2; term >= 0; term--) total = total * f + LOG[term];     \
    const real w = (real)(shift - (int)exponent) * (real)LN2 - f * total;                                  \
    if (w < 8) {                                                                                           \
      const real y = w * (real)0.25 - 1;                                                                   \
      total = PIECES[0][terms - 1];                                                                        \
      _Pragma("unroll") for (int term = terms - 2; term >= 0; term--) total = total * y + PIECES[0][term]; \
      return total;                                                                                        \
    }                                                                                                      \
    const int piece = (int)(((integer)to_bits(w) - one) >> FRACTION_BITS) - 2;                             \
    const real y = from_bits((to_bits(w) & (unit - 1)) | one) * 2 - 3;                                     \
    total = PIECES[piece][terms - 1];                                                                      \
    for (int term = terms - 2; term >= 0; term--) total = total * y + PIECES[piece][term];                 \
    return total;                                                                                          \
  }

QUANTILE_RATIO(ratio32, float, int, 23, float_bits, bits_float, ROOT_HALF_32, LOG_32, QUANTILE_32)
QUANTILE_RATIO(ratio64, double, i64, 52, double_bits, bits_double, ROOT_HALF_64, LOG_64, QUANTILE_64)

FUNCTION u64 normal_single(const Launch* launch, u64 bits, u64 unused) {
  const int word = (int)bits, k = word ^ (word >> 31);
  const float x = ((float)k + 0.5f) * 0x1p-31f, rest = ((float)(0x7FFFFFFF - k) + 0.5f) * 0x1p-31f;
  const float z = x * ratio32(rest * (2 - rest), 0);
  return narrow(launch, scale_float(word < 0 ? -z : z, bits_float(launch->p[STD32]), bits_float(launch->p[MEAN32])));
}

FUNCTION double fraction_of(u64 bits) { return (double)(u32)(bits >> 32) * 0x1p-32 + ((double)(u32)bits + 0.5) * 0x1p-64; }

FUNCTION u64 normal_double(const Launch* launch, u64 bits, u64 unused) {
  const double u = fraction_of(bits);
  const double product = (BELL(BELOW) + u * BELL(BELOW_WIDTH)) * (BELL(ABOVE) + fraction_of(~bits) * BELL(ABOVE_WIDTH));
  const double z = (BELL(CENTRE) + u * BELL(CENTRE_WIDTH)) * ratio64(product, (int)launch->p[SHIFT]);
  double value = z * BELL(STD) + BELL(MEAN);
  value = value > BELL(LEAST) ? value : BELL(LEAST);
  value = value < BELL(MOST) ? value : BELL(MOST);
  return launch->itemsize == 8 ? double_bits(value) : narrow(launch, double_to_float(value));
}

RANDOM_KERNEL(normal_1, 1, normal_single)
RANDOM_KERNEL(normal_2, 2, normal_double)
