// Linspace: p is the number of segments, and each row of the table a Segment.
enum { SEGMENTS };
enum { FIRST, WHOLE, HIGH, LOW, SLOPE_WHOLE, SLOPE_HIGH, SLOPE_LOW, TIES, ROW };

KERNEL linspace(ARGUMENTS) {
  for (u64 at = THREAD; at < launch.count; at += THREADS) {
    const u64 index = flat_index(&launch, walk, at);
    u32 first = 0, end = (u32)launch.p[SEGMENTS];
    while (end - first > 1) {
      const u32 middle = (first + end) / 2;
      if (table[ROW * middle + FIRST] <= index) first = middle; else end = middle;
    }
    GLOBAL const u64* row = table + ROW * first;
    const u64 steps = index - row[FIRST];
    const u64 carry = multiply_high64(steps, row[SLOPE_LOW]) + (steps * row[SLOPE_LOW] > ~row[LOW]);
    const u64 partial = steps * row[SLOPE_HIGH] + row[HIGH], fraction = partial + carry;
    const u64 whole = row[WHOLE] + steps * row[SLOPE_WHOLE] + multiply_high64(steps, row[SLOPE_HIGH]) +
                      (partial < row[HIGH]) + (fraction < carry);
    store(&launch, out, at, fraction == 0 ? (whole & ~row[TIES]) : whole);
  }
}
