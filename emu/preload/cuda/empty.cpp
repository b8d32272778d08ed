// The only source of the libraries named libcuda.so, libcudart.so and libnvidia-ml.so. Each has no code, and
// only depends on the replacement library with the versioned name.
