// Laplace: z is an exponential value whose sign is the lowest bit.

FUNCTION float standard_laplace32(u32 bits) {
  return bits_float(float_bits(standard_exponential32(bits | 1)) | (bits << 31));
}

FUNCTION double standard_laplace64(u64 bits) {
  return bits_double(double_bits(standard_exponential64(bits | 1)) | (bits << 63));
}

LOCATION_SCALE_KERNELS(laplace, standard_laplace)
