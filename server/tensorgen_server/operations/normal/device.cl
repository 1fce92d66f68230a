// Normal: p is a Bell, then the bits of its mean and std as float32.

#define BELL(field) bits_double(launch->p[field])
enum { MEAN, STD, LEAST, MOST, BELOW, BELOW_WIDTH, ABOVE, ABOVE_WIDTH, CENTRE, CENTRE_WIDTH, SHIFT, WORDS, MEAN32, STD32 };

FUNCTION u32 drop_bits(u32 bits, int count) {
  return (bits + (1u << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

FUNCTION u32 nearest_bfloat16(u32 bits) { return drop_bits(bits, 16); }

FUNCTION u32 nearest_float16(u32 bits) {
  const u32 magnitude = bits & 0x7FFFFFFF, subnormal = float_bits(bits_float(magnitude) + 0.5f) - 0x3F000000;
  return (magnitude < (113 << 23) ? subnormal : drop_bits(magnitude - (112 << 23), 13)) | ((bits & 0x80000000) >> 16);
}

// From the bits of a float32 to those of the nearest value of a dtype of at most 32 bits.
FUNCTION u32 narrow(const Launch* launch, u32 bits) {
  return launch->precision == 24 ? bits : launch->precision == 8 ? nearest_bfloat16(bits) : nearest_float16(bits);
}

// In one precision: w = -log(product * 2**-shift); Q(w) for w < 8, of w / 4 - 1; and Q(w) beyond.
#define QUANTILE(BITS, real, integer, FRACTION_BITS, to_bits, from_bits)                                          \
  FUNCTION real negative_log##BITS(real product, int shift) {                                                     \
    const int terms = sizeof(LOG_##BITS) / sizeof(real);                                                          \
    const integer bits = to_bits(product), exponent = (bits - ROOT_HALF_##BITS) >> FRACTION_BITS;                 \
    const real f = from_bits(bits - exponent * ((integer)1 << FRACTION_BITS)) - 1;                                \
    real total = LOG_##BITS[terms - 1];                                                                           \
    _Pragma("unroll") for (int term = terms - 2; term >= 0; term--) total = total * f + LOG_##BITS[term];         \
    return (real)(shift - (int)exponent) * (real)LN2 - f * total;                                                 \
  }                                                                                                               \
  FUNCTION real central##BITS(real y) {                                                                           \
    const int terms = sizeof(QUANTILE_##BITS[0]) / sizeof(real);                                                  \
    real total = QUANTILE_##BITS[0][terms - 1];                                                                   \
    _Pragma("unroll") for (int term = terms - 2; term >= 0; term--) total = total * y + QUANTILE_##BITS[0][term]; \
    return total;                                                                                                 \
  }                                                                                                               \
  FUNCTION real outer##BITS(real w) {                                                                             \
    const int terms = sizeof(QUANTILE_##BITS[0]) / sizeof(real);                                                  \
    const integer unit = (integer)1 << FRACTION_BITS, one = to_bits((real)1);                                     \
    const int piece = (int)(((integer)to_bits(w) - one) >> FRACTION_BITS) - 2;                                    \
    const real y = from_bits((to_bits(w) & (unit - 1)) | one) * 2 - 3;                                            \
    real total = QUANTILE_##BITS[piece][terms - 1];                                                               \
    for (int term = terms - 2; term >= 0; term--) total = total * y + QUANTILE_##BITS[piece][term];               \
    return total;                                                                                                 \
  }

QUANTILE(32, float, int, 23, float_bits, bits_float)
QUANTILE(64, double, i64, 52, double_bits, bits_double)

// A float32 in the making: z = x * ratio, if w < 8.
typedef struct {
  float x, w, ratio;
} Draft;

FUNCTION Draft draft_of(u32 word) {
  const int k = (int)word ^ ((int)word >> 31);
  const float x = exact_times_plus((float)k, 0x1p-31f, 0x1p-32f);
  const float rest = exact_times_plus((float)(k ^ 0x7FFFFFFF), 0x1p-31f, 0x1p-32f);
  const float w = negative_log32(rest * (2 - rest), 0);
  const Draft draft = {bits_float(float_bits(x) | (word & 0x80000000)), w, central32(exact_times_plus(w, 0.25f, -1.0f))};
  return draft;
}

FUNCTION Draft mended(Draft draft) {
  if (draft.w >= 8) draft.ratio = outer32(draft.w);
  return draft;
}

FUNCTION u32 single_of(const Launch* launch, Draft draft) {
  return float_bits(scale_float(draft.x * draft.ratio, bits_float(launch->p[STD32]), bits_float(launch->p[MEAN32])));
}

FUNCTION u64 normal_single(const Launch* launch, u64 bits, u64 unused) {
  return narrow(launch, single_of(launch, mended(draft_of((u32)bits))));
}

// With one branch for the four, whose polynomials then run side by side.
FUNCTION Block four_normals(const Launch* launch, Block x) {
  Draft a = draft_of(x.a), b = draft_of(x.b), c = draft_of(x.c), d = draft_of(x.d);
  if ((a.w >= 8) | (b.w >= 8) | (c.w >= 8) | (d.w >= 8)) a = mended(a), b = mended(b), c = mended(c), d = mended(d);
  const Block values = {single_of(launch, a), single_of(launch, b), single_of(launch, c), single_of(launch, d)};
  return values;
}

FUNCTION double fraction_of(u64 bits) { return (double)(u32)(bits >> 32) * 0x1p-32 + ((double)(u32)bits + 0.5) * 0x1p-64; }

FUNCTION u64 normal_double(const Launch* launch, u64 bits, u64 unused) {
  const double u = fraction_of(bits);
  const double product = (BELL(BELOW) + u * BELL(BELOW_WIDTH)) * (BELL(ABOVE) + fraction_of(~bits) * BELL(ABOVE_WIDTH));
  const double w = negative_log64(product, (int)launch->p[SHIFT]);
  const double z = (BELL(CENTRE) + u * BELL(CENTRE_WIDTH)) * (w < 8 ? central64(w * 0.25 - 1) : outer64(w));
  double value = z * BELL(STD) + BELL(MEAN);
  value = value > BELL(LEAST) ? value : BELL(LEAST);
  value = value < BELL(MOST) ? value : BELL(MOST);
  return launch->itemsize == 8 ? double_bits(value) : narrow(launch, float_bits(double_to_float(value)));
}

RANDOM_KERNEL(normal_1, 1, normal_single)
RANDOM_KERNEL(normal_2, 2, normal_double)
VECTOR_KERNEL(normal_float32, u32, four_normals, as_it_is)
VECTOR_KERNEL(normal_bfloat16, u16, four_normals, nearest_bfloat16)
VECTOR_KERNEL(normal_float16, u16, four_normals, nearest_float16)
