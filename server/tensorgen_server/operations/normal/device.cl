// Normal: p is a Bell, then the bits of its mean and std as float32.

#define BELL(field) bits_double(launch->p[field])
enum { MEAN, STD, LEAST, MOST, BELOW, BELOW_WIDTH, ABOVE, ABOVE_WIDTH, CENTRE, CENTRE_WIDTH, SHIFT, WORDS, MEAN32, STD32 };

// Defines Q(w) for one precision. central covers w < 8 and takes w / 4 - 1. outer covers the rest.
#define QUANTILE(BITS, real, integer, FRACTION_BITS, to_bits, from_bits)                                          \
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

// A partly computed float32 value. If w < 8, then z = x * ratio.
typedef struct {
  float x, w, ratio;
} Draft;

FUNCTION Draft draft_of(u32 word) {
  const int k = (int)word ^ ((int)word >> 31);
  const float x = exact_times_plus((float)k, 0x1p-31f, 0x1p-32f);
  const float rest = exact_times_plus((float)(k ^ 0x7FFFFFFF), 0x1p-31f, 0x1p-32f);
  const float w = negative_log32(rest * (2 - rest), 0, 1);
  const Draft draft = {bits_float(float_bits(x) | (word & 0x80000000)), w, central32(exact_times_plus(w, 0.25f, -1.0f))};
  return draft;
}

FUNCTION Draft with_tail(Draft draft) {
  if (draft.w >= 8) draft.ratio = outer32(draft.w);
  return draft;
}

FUNCTION u32 single_of(const Launch* launch, Draft draft) {
  return float_bits(scale_float(draft.x * draft.ratio, bits_float(launch->p[STD32]), bits_float(launch->p[MEAN32])));
}

FUNCTION u64 normal_single(const Launch* launch, u64 bits, u64 unused) {
  return narrow(launch, single_of(launch, with_tail(draft_of((u32)bits))));
}

// Computes four values with a single branch, so that their polynomials run in parallel.
FUNCTION Block four_normals(const Launch* launch, Block x) {
  Draft a = draft_of(x.a), b = draft_of(x.b), c = draft_of(x.c), d = draft_of(x.d);
  if ((a.w >= 8) | (b.w >= 8) | (c.w >= 8) | (d.w >= 8)) a = with_tail(a), b = with_tail(b), c = with_tail(c), d = with_tail(d);
  const Block values = {single_of(launch, a), single_of(launch, b), single_of(launch, c), single_of(launch, d)};
  return values;
}

FUNCTION u64 normal_double(const Launch* launch, u64 bits, u64 unused) {
  const double u = fraction64(bits);
  const double product = (BELL(BELOW) + u * BELL(BELOW_WIDTH)) * (BELL(ABOVE) + fraction64(~bits) * BELL(ABOVE_WIDTH));
  const double w = negative_log64(product, (int)launch->p[SHIFT], 1);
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
