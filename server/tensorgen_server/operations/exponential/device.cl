// Exponential: z is -log(u).

LOCATION_SCALE_KERNELS(exponential, standard_exponential)
