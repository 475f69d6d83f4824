/* For structs that the host passes to kernels. Both C and OpenCL C read this file.
 * Drivers disagree on the size of a struct with implicit padding, so none may have any. The host's compiler refuses
 * padding between BEGIN_ARGUMENTS and END_ARGUMENTS. A struct of the same size in a kernel then has the same layout. */
#ifndef CLQI_KERNELS_ARGUMENT_LAYOUT_H
#define CLQI_KERNELS_ARGUMENT_LAYOUT_H

#ifdef __OPENCL_VERSION__
#define BEGIN_ARGUMENTS
#define END_ARGUMENTS
#else
#define BEGIN_ARGUMENTS _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic error \"-Wpadded\"")
#define END_ARGUMENTS _Pragma("GCC diagnostic pop")
#endif

/* OpenCL C 1.2 has no _Static_assert. */
#define ASSERT_SIZE(type, bytes) typedef char type##_has_its_size[sizeof(type) == (bytes) ? 1 : -1]

#endif
