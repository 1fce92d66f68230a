// Gumbel: z is -log(-log(u)).

FUNCTION float standard_gumbel32(u32 bits) { return negative_log32(standard_exponential32(bits), 0, 1); }

FUNCTION double standard_gumbel64(u64 bits) { return negative_log64(standard_exponential64(bits), 0, 1); }

LOCATION_SCALE_KERNELS(gumbel, standard_gumbel)
