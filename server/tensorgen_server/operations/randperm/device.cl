// Randperm: p is a Grid. The table holds the round keys, or all of a small shuffle.
enum { ITEMS, ROWS, COLUMNS, ROUNDS };

FUNCTION u32 feistel_round(u32 moved, u32 other, u32 key, u32 side, bool is_inverse) {
  u32 mixed = (other ^ key) * FEISTEL_M0;
  mixed = (mixed ^ (mixed >> 15)) * FEISTEL_M1;
  const u32 distance = is_inverse ? side - multiply_high32(mixed, side) : multiply_high32(mixed, side);
  return moved - distance + (moved < distance ? side : 0);
}

FUNCTION u64 shuffled(const Launch* launch, GLOBAL const u64* table, u64 cell, bool is_inverse) {
  if (launch->p[ITEMS] <= SMALL_SHUFFLE) return table[cell];
  const u32 rows = (u32)launch->p[ROWS], columns = (u32)launch->p[COLUMNS];
  const int rounds = (int)launch->p[ROUNDS];
  u32 row = (cell >> 32) ? (u32)(cell / columns) : (u32)cell / columns, column = (u32)cell - row * columns;
  do {
    for (int round = 0; round < rounds; round += 2) {
      if (is_inverse) {
        column = feistel_round(column, row, (u32)table[rounds - 1 - round], columns, true);
        row = feistel_round(row, column, (u32)table[rounds - 2 - round], rows, true);
      } else {
        row = feistel_round(row, column, (u32)table[round], rows, false);
        column = feistel_round(column, row, (u32)table[round + 1], columns, false);
      }
    }
    cell = (u64)row * columns + column;
  } while (cell >= launch->p[ITEMS]);
  return cell;
}

#define SHUFFLE_KERNEL(name, is_inverse)                                                     \
  KERNEL name(ARGUMENTS) {                                                                   \
    for (u64 at = THREAD; at < launch.count; at += THREADS) {                                \
      const u64 value = shuffled(&launch, table, flat_index(&launch, walk, at), is_inverse); \
      store(&launch, out, at, launch.precision ? round_down(&launch, (i64)value, 0) : value); \
    }                                                                                        \
  }

SHUFFLE_KERNEL(randperm, false)
SHUFFLE_KERNEL(inverse_randperm, true)
