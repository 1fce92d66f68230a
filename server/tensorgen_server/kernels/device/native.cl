// The native profile, as docs/streams.md defines it. Threads stride over a launch, so any grid size serves.

// What every kernel is told. source.py packs it.
typedef struct {
  u64 position;  // of the first element to write: in the result, or with `contiguous` in the whole tensor
  u64 count;
  u64 contiguous;
  u64 itemsize;
  u64 precision;  // of a float dtype; 0 for integers
  i64 tiny_exponent;
  u64 key[4];
  u64 p[14];  // the fields of the operation's parameters, in their order
} Launch;

#define ARGUMENTS GLOBAL u8* out, GLOBAL const i64* walk, GLOBAL const u64* table, const Launch launch

typedef struct {
  u32 a, b, c, d;
} Block;

FUNCTION Block philox(const Launch* launch, u64 counter) {
  Block x = {(u32)counter, (u32)(counter >> 32), (u32)launch->key[2], (u32)launch->key[3]};
  u32 k0 = (u32)launch->key[0], k1 = (u32)launch->key[1];
#pragma unroll
  for (int round = 0; round < PHILOX_ROUNDS; round++) {
    const u64 p = (u64)PHILOX_M0 * x.a, q = (u64)PHILOX_M1 * x.c;
    const Block next = {(u32)(q >> 32) ^ x.b ^ k0, (u32)q, (u32)(p >> 32) ^ x.d ^ k1, (u32)p};
    x = next;
    k0 += PHILOX_W0;
    k1 += PHILOX_W1;
  }
  return x;
}

// The flat index of the launch's element `at`. kernels/walk.py describes a walk.
FUNCTION u64 flat_index(const Launch* launch, GLOBAL const i64* walk, u64 at) {
  u64 rest = launch->position + at;
  if (launch->contiguous) return rest;
  if (walk[0] == 0) return walk[1 + at];
  u64 index = walk[1];
  for (int loop = 0; loop < walk[0]; loop++) {
    const u64 length = walk[2 + 2 * loop], outer = rest / length;
    index += (rest - outer * length) * (u64)walk[3 + 2 * loop];
    rest = outer;
  }
  return index;
}

FUNCTION void store(const Launch* launch, GLOBAL u8* out, u64 at, u64 pattern) {
  switch (launch->itemsize) {
    case 1: out[at] = (u8)pattern; break;
    case 2: ((GLOBAL u16*)out)[at] = (u16)pattern; break;
    case 4: ((GLOBAL u32*)out)[at] = (u32)pattern; break;
    default: ((GLOBAL u64*)out)[at] = pattern;
  }
}

// The bits of the greatest float at most point * 2**exponent.
FUNCTION u64 round_down(const Launch* launch, i64 point, int exponent) {
  if (point == 0) return 0;
  const u64 negative = point < 0, size = negative ? -point : point;
  const int precision = (int)launch->precision, room = exponent - (int)launch->tiny_exponent;
  const int excess = max(64 - leading_zeros(size) - precision, -room);
  const u64 gaps = excess > 0 ? (size + (negative << excess) - negative) >> excess : size << -excess;
  return (gaps + ((u64)(room + excess) << (precision - 1))) | negative << (8 * launch->itemsize - 1);
}

// A kernel for an operation whose elements take `words` words each, and are `value(launch, lower, upper)` of them.
// In a contiguous stretch a thread makes all the elements of one block.
#define RANDOM_KERNEL(name, words, value)                                                               \
  KERNEL name(ARGUMENTS) {                                                                              \
    const u64 each = 4 / words, lead = launch.position % each;                                          \
    const u64 tasks = launch.contiguous ? (lead + launch.count + each - 1) / each : launch.count;       \
    for (u64 task = THREAD; task < tasks; task += THREADS) {                                            \
      const u64 index = launch.contiguous ? launch.position - lead + task * each                        \
                                          : flat_index(&launch, walk, task);                            \
      const Block x = philox(&launch, index / each);                                                    \
      const u64 lower = x.a | (u64)x.b << 32, upper = x.c | (u64)x.d << 32;                             \
      for (u64 member = 0; member < (launch.contiguous ? each : 1); member++) {                         \
        const u64 at = launch.contiguous ? task * each + member - lead : task;                          \
        const u64 word = (index + member) % each * words, pair = word < 2 ? lower : upper;              \
        const u64 bits = words == 1 ? (u32)(pair >> word % 2 * 32) : pair;                              \
        if (at < launch.count) store(&launch, out, at, value(&launch, bits, upper));                    \
      }                                                                                                 \
    }                                                                                                   \
  }

// Uniform: p is (base, span, exponent) or (base, span, words).

FUNCTION u64 uniform_float(const Launch* launch, u64 bits, u64 unused) {
  return round_down(launch, (i64)(launch->p[0] + multiply_high64(bits, launch->p[1])), (int)launch->p[2]);
}

FUNCTION u64 uniform_integer(const Launch* launch, u64 bits, u64 unused) {
  return launch->p[0] + multiply_high64(bits, launch->p[1]);
}

FUNCTION u64 uniform_wide_integer(const Launch* launch, u64 lower, u64 upper) {
  const u64 span = launch->p[1];
  if (span == 0) return launch->p[0] + upper;
  return launch->p[0] + multiply_high64(upper, span) + (multiply_high64(lower, span) > ~(upper * span));
}

RANDOM_KERNEL(uniform_floats_1, 1, uniform_float)
RANDOM_KERNEL(uniform_floats_2, 2, uniform_float)
RANDOM_KERNEL(uniform_integers_2, 2, uniform_integer)
RANDOM_KERNEL(uniform_integers_4, 4, uniform_wide_integer)

// float32 in whole, aligned blocks with no subnormal values, one 16-byte store at a time. The offset is a shift where
// the span is a power of two (p[3]), since the multiplier is what Philox waits for.
#define QUAD_KERNEL(name, offset)                                                                       \
  KERNEL name(ARGUMENTS) {                                                                              \
    const float step = bits_float((u32)(127 + launch.p[2]) << 23);                                      \
    const int base = (int)launch.p[0];                                                                  \
    for (u64 task = THREAD; task < launch.count / 4; task += THREADS) {                                 \
      const Block x = philox(&launch, launch.position / 4 + task);                                      \
      ((GLOBAL float4*)out)[task] = four_floats(                                                        \
          float_below(base + (int)offset(x.a)) * step, float_below(base + (int)offset(x.b)) * step,     \
          float_below(base + (int)offset(x.c)) * step, float_below(base + (int)offset(x.d)) * step);    \
    }                                                                                                   \
  }
#define SHIFTED(word) (word >> (u32)launch.p[3])
#define SCALED(word) (((u64)word * (u32)(launch.p[1] >> 32) + multiply_high32(word, (u32)launch.p[1])) >> 32)

QUAD_KERNEL(uniform_quads_shifted, SHIFTED)
QUAD_KERNEL(uniform_quads_scaled, SCALED)

// The diagonal: p is (stride, last, pattern).
KERNEL overlay(ARGUMENTS) {
  for (u64 at = THREAD; at < launch.count; at += THREADS) {
    const u64 index = flat_index(&launch, walk, at);
    if (index <= launch.p[1] && index % launch.p[0] == 0) store(&launch, out, at, launch.p[2]);
  }
}

// Linspace: the table has p[0] segments.
KERNEL linspace(ARGUMENTS) {
  for (u64 at = THREAD; at < launch.count; at += THREADS) {
    const u64 index = flat_index(&launch, walk, at);
    u32 first = 0, end = (u32)launch.p[0];
    while (end - first > 1) {
      const u32 middle = (first + end) / 2;
      if (table[8 * middle] <= index) first = middle; else end = middle;
    }
    GLOBAL const u64* row = table + 8 * first;
    const u64 steps = index - row[0];
    const u64 carry = multiply_high64(steps, row[6]) + (steps * row[6] > ~row[3]);
    const u64 partial = steps * row[5] + row[2], fraction = partial + carry;
    const u64 whole = row[1] + steps * row[4] + multiply_high64(steps, row[5]) + (partial < row[2]) + (fraction < carry);
    store(&launch, out, at, fraction == 0 ? whole & ~row[7] : whole);
  }
}

// Randperm: p is (n, rows, columns, rounds). The table holds the round keys, or all of a small shuffle.

FUNCTION u32 feistel_round(u32 moved, u32 other, u32 key, u32 side) {
  u32 mixed = (other ^ key) * FEISTEL_M0;
  mixed = (mixed ^ mixed >> 15) * FEISTEL_M1;
  const u32 distance = multiply_high32(mixed, side);
  return moved - distance + (moved < distance ? side : 0);
}

FUNCTION u64 shuffled(const Launch* launch, GLOBAL const u64* table, u64 cell) {
  if (launch->p[0] <= SMALL_SHUFFLE) return table[cell];
  const u32 rows = (u32)launch->p[1], columns = (u32)launch->p[2];
  u32 row = cell >> 32 ? (u32)(cell / columns) : (u32)cell / columns, column = (u32)cell - row * columns;
  do {
    for (int round = 0; round < (int)launch->p[3]; round += 2) {
      row = feistel_round(row, column, (u32)table[round], rows);
      column = feistel_round(column, row, (u32)table[round + 1], columns);
    }
    cell = (u64)row * columns + column;
  } while (cell >= launch->p[0]);
  return cell;
}

KERNEL randperm(ARGUMENTS) {
  for (u64 at = THREAD; at < launch.count; at += THREADS) {
    const u64 value = shuffled(&launch, table, flat_index(&launch, walk, at));
    store(&launch, out, at, launch.precision ? round_down(&launch, (i64)value, 0) : value);
  }
}

#if HAS_NORMAL

// Normal: p is a Bell, then the bits of its mean and std as float32.

#define BELL(field) bits_double(launch->p[field])
enum { MEAN, STD, LEAST, MOST, BELOW, BELOW_WIDTH, ABOVE, ABOVE_WIDTH, CENTRE, CENTRE_WIDTH, SHIFT, WORDS, MEAN32, STD32 };

FUNCTION u32 drop_bits(u32 bits, int count) { return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count; }

// The bits of the nearest value of a dtype of at most 32 bits.
FUNCTION u32 narrow(const Launch* launch, float value) {
  const u32 bits = float_bits(value), magnitude = bits & 0x7FFFFFFF;
  if (launch->precision == 24) return bits;
  if (launch->precision == 8) return drop_bits(bits, 16);
  const u32 subnormal = float_bits(bits_float(magnitude) + 0.5f) - 0x3F000000;
  return (magnitude < 113 << 23 ? subnormal : drop_bits(magnitude - (112 << 23), 13)) | (bits & 0x80000000) >> 16;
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
  const int word = (int)bits, k = word ^ word >> 31;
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

#endif
