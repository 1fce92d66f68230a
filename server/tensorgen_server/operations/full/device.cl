// Full: p is a Filling.
enum { FILLING_PATTERN };

KERNEL full(ARGUMENTS) {
  for (u64 at = THREAD; at < launch.count; at += THREADS) store(&launch, out, at, launch.p[FILLING_PATTERN]);
}
