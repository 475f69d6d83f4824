/* How a function asks to be inlined. No result may depend on it.
 * Mesa 25 miscompiles what always_inline leaves it: it copies a returned struct before it is filled. Its compiler names
 * no target, and inlines by itself. Mesa 22 does not copy a struct that is passed by value, so no function may change
 * one. */
#if defined(__x86_64__) || defined(__aarch64__) || defined(__SPIR__) || defined(__NVPTX__) || defined(__AMDGCN__)
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif

/* For a function with a barrier, since Mesa's llvmpipe crashes on a barrier in a call. It returns no struct. */
#define INLINE_WITH_BARRIER static inline __attribute__((always_inline))

/* A kernel for CPUs has its own vectors. This keeps a driver from also vectorizing it across work-items. */
#define SINGLE_ITEM_KERNEL __kernel __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(float16)))
