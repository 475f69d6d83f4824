"""Neural network quantization on any OpenCL device."""
