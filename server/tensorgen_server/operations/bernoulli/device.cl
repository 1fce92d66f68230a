// Bernoulli: p is a Chance.
enum { CHANCE_HEAD, CHANCE_TAIL, CHANCE_ONE };

FUNCTION bool is_one(const Launch* launch, u64 index, u64 head) {
  if (head != launch->p[CHANCE_HEAD]) return head < launch->p[CHANCE_HEAD];
  const Block x = philox(launch, index | ((u64)1 << 63));
  return (x.a | ((u64)x.b << 32)) < launch->p[CHANCE_TAIL];
}

// In a contiguous range, each thread computes all eight elements of one Philox block.
KERNEL bernoulli(ARGUMENTS) {
  const u64 lead = launch.position % 8;
  const u64 tasks = launch.contiguous ? (lead + launch.count + 7) / 8 : launch.count;
  for (u64 task = THREAD; task < tasks; task += THREADS) {
    const u64 first = launch.contiguous ? launch.position - lead + task * 8 : flat_index(&launch, walk, task);
    const Block x = philox(&launch, first / 8);
    const u64 lower = x.a | ((u64)x.b << 32), upper = x.c | ((u64)x.d << 32);
    for (u64 member = 0; member < (launch.contiguous ? 8 : 1); member++) {
      const u64 at = launch.contiguous ? task * 8 + member - lead : task, index = first + member;
      const u64 head = (u16)((index % 8 < 4 ? lower : upper) >> (index % 4 * 16));
      if (at < launch.count) store(&launch, out, at, is_one(&launch, index, head) ? launch.p[CHANCE_ONE] : 0);
    }
  }
}
