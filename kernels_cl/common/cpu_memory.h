/* For CPUs: clang's wider vectors, access at any alignment, prefetching and streaming. */
typedef short short32 __attribute__((ext_vector_type(32)));
typedef ushort ushort32 __attribute__((ext_vector_type(32)));
typedef char char32 __attribute__((ext_vector_type(32)));
typedef uchar uchar32 __attribute__((ext_vector_type(32)));
typedef uchar uchar64 __attribute__((ext_vector_type(64)));

#define LOAD(type, address) (((__global const struct __attribute__((packed)) { type v; } *)(address))->v)
#define STORE(type, address, value) (((__global struct __attribute__((packed)) { type v; } *)(address))->v = (value))
#define REINTERPRET(x, type) __builtin_astype((x), type)

#ifdef __x86_64__
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address), 0, 3)
/* Streaming stores are weakly ordered, so a work-item ends with this. */
#define FINISH_STREAMING() __builtin_ia32_sfence()
#define STORE_OR_STREAM(type, address, value, streams) \
    ((streams) ? __builtin_nontemporal_store((value), (__global type *)(address)) : (void)STORE(type, address, value))
#else
#define PREFETCH(address) prefetch((__global const uchar *)(address), 1)
#define FINISH_STREAMING()
#define STORE_OR_STREAM(type, address, value, streams) STORE(type, address, value)
#endif
