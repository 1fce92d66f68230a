// Code that all device kernels share. Kernels use grid-stride loops, so any grid size works.

// The arguments of every kernel. device.py packs them.
typedef struct {
  u64 position;  // of the first element to write: in the walk, or in the tensor if `contiguous` is set
  u64 count;
  u64 contiguous;
  u64 itemsize;
  u64 precision;  // of a float dtype; 0 for integers
  i64 tiny_exponent;
  u32 upper_counter[2];
  u32 round_keys[PHILOX_ROUNDS][2];  // precomputed, or a GPU would recompute them for every block
  u64 p[14];  // the fields of the operation's parameters, in their order
} Launch;

#define ARGUMENTS GLOBAL u8* out, GLOBAL const i64* walk, GLOBAL const u64* table, const Launch launch

typedef struct {
  u32 a, b, c, d;
} Block;

FUNCTION Block philox(const Launch* launch, u64 counter) {
  Block x = {(u32)counter, (u32)(counter >> 32), launch->upper_counter[0], launch->upper_counter[1]};
#pragma unroll
  for (int round = 0; round < PHILOX_ROUNDS; round++) {
    const u32 k0 = launch->round_keys[round][0], k1 = launch->round_keys[round][1];
    const u64 p = (u64)PHILOX_M0 * x.a, q = (u64)PHILOX_M1 * x.c;
    const Block next = {(u32)(q >> 32) ^ x.b ^ k0, (u32)q, (u32)(p >> 32) ^ x.d ^ k1, (u32)p};
    x = next;
  }
  return x;
}

// Returns the flat index of the launch's element `at`. walk.py describes the format of a walk.
FUNCTION u64 flat_index(const Launch* launch, GLOBAL const i64* walk, u64 at) {
  u64 rest = launch->position + at;
  if (launch->contiguous) return rest;
  if (walk[0] == 0) return walk[1 + at];
  if (walk[0] < 0) return walk[1 + rest / (u64)-walk[0]] + rest % (u64)-walk[0];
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

// Returns the bits of the largest float that is not above point * 2**exponent.
FUNCTION u64 round_down(const Launch* launch, i64 point, int exponent) {
  if (point == 0) return 0;
  const u64 negative = point < 0, size = negative ? -point : point;
  const int precision = (int)launch->precision, room = exponent - (int)launch->tiny_exponent;
  const int excess = max(64 - leading_zeros(size) - precision, -room);
  const u64 gaps = excess > 0 ? (size + (negative << excess) - negative) >> excess : size << -excess;
  return (gaps + ((u64)(room + excess) << (precision - 1))) | (negative << (8 * launch->itemsize - 1));
}

// Defines a kernel for an operation whose elements take `words` random words each. An element is
// `value(launch, lower, upper)`. In a contiguous range, each thread computes all the elements of one Philox block.
#define RANDOM_KERNEL(name, words, value)                                                               \
  KERNEL name(ARGUMENTS) {                                                                              \
    const u64 each = 4 / words, lead = launch.position % each;                                          \
    const u64 tasks = launch.contiguous ? (lead + launch.count + each - 1) / each : launch.count;       \
    for (u64 task = THREAD; task < tasks; task += THREADS) {                                            \
      const u64 index = launch.contiguous ? launch.position - lead + task * each                        \
                                          : flat_index(&launch, walk, task);                            \
      const Block x = philox(&launch, index / each);                                                    \
      const u64 lower = x.a | ((u64)x.b << 32), upper = x.c | ((u64)x.d << 32);                         \
      for (u64 member = 0; member < (launch.contiguous ? each : 1); member++) {                         \
        const u64 at = launch.contiguous ? task * each + member - lead : task;                          \
        const u64 word = (index + member) % each * words, pair = word < 2 ? lower : upper;              \
        const u64 bits = words == 1 ? (u32)(pair >> (word % 2 * 32)) : pair;                            \
        if (at < launch.count) store(&launch, out, at, value(&launch, bits, upper));                    \
      }                                                                                                 \
    }                                                                                                   \
  }

// Defines a vectorized kernel for one dtype whose elements take one word each. The range must start at a Philox block
// and at an aligned address. Each thread stores 16 bytes at a time. `values(launch, x)` returns the float32 bits of a
// block's four elements, and `narrow(bits)` converts one of them to the dtype.
#define VECTOR_KERNEL(name, element, values, narrow)                                                \
  FUNCTION Block name##_block(const Launch* launch, u64 number) {                                   \
    const Block x = values(launch, philox(launch, launch->position / 4 + number));                  \
    const Block narrowed = {narrow(x.a), narrow(x.b), narrow(x.c), narrow(x.d)};                    \
    return narrowed;                                                                                \
  }                                                                                                 \
  KERNEL name(ARGUMENTS) {                                                                          \
    const u64 each = 16 / sizeof(element), tasks = launch.count / each;                             \
    for (u64 task = THREAD; task < tasks; task += THREADS) {                                        \
      Block x = name##_block(&launch, task * (each / 4));                                           \
      if (each == 8) x = two_to_a_word(x, name##_block(&launch, task * 2 + 1));                     \
      ((GLOBAL uint4*)out)[task] = four_words(x.a, x.b, x.c, x.d);                                  \
    }                                                                                               \
    for (u64 at = tasks * each + THREAD; at < launch.count; at += THREADS) {                        \
      const Block x = name##_block(&launch, at / 4);                                                \
      ((GLOBAL element*)out)[at] = (element)(at & 2 ? (at & 1 ? x.d : x.c) : (at & 1 ? x.b : x.a)); \
    }                                                                                               \
  }

FUNCTION Block two_to_a_word(Block x, Block y) {
  const Block both = {x.a | x.b << 16, x.c | x.d << 16, y.a | y.b << 16, y.c | y.d << 16};
  return both;
}

FUNCTION u32 as_it_is(u32 bits) { return bits; }

// The diagonal: p is an Overlay.
enum { OVERLAY_STRIDE, OVERLAY_LAST, OVERLAY_PATTERN };

KERNEL overlay(ARGUMENTS) {
  for (u64 at = THREAD; at < launch.count; at += THREADS) {
    const u64 index = flat_index(&launch, walk, at);
    const bool is_on_it = index <= launch.p[OVERLAY_LAST] && index % launch.p[OVERLAY_STRIDE] == 0;
    if (is_on_it) store(&launch, out, at, launch.p[OVERLAY_PATTERN]);
  }
}
