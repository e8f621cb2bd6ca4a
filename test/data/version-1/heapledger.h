/* heapledger's API, for C and C++.
 *
 * A program that uses it links nothing, and runs unchanged without the profiler: every call is then
 * a cheap no-op. All are safe from any thread, keep errno, and copy the strings that they are
 * given. The first call in each source file asks the loader for the profiler, so make it outside a
 * signal handler.
 */
#ifndef HEAPLEDGER_H
#define HEAPLEDGER_H

#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Returns 0 to go on. Anything else ends the fetch, which returns it. It may allocate. */
typedef int heapledger_writer(const void *bytes, size_t size, void *arg);

/* Later versions add fields at the end. When `sample` is not 0, the figures are estimates. */
struct heapledger_stats {
    uint64_t live_bytes;
    uint64_t live_blocks;
    uint64_t peak_bytes;
    uint64_t allocated_bytes;
    uint64_t allocations;
    uint64_t lost_records;
    uint64_t overflows; /* tags, roots and pools that were past a limit */
    uint64_t sample;
    uint64_t recording; /* 1 or 0 */
};

/* What the library exports, as HEAPLEDGER_TABLE. Later versions add functions at the end. */
struct heapledger_table {
    size_t size;
    int (*present)(void);
    int (*dump)(void);
    int (*fetch)(heapledger_writer *write, void *arg);
    void (*start)(void);
    void (*stop)(void);
    void (*resume)(void);
    int (*stats)(struct heapledger_stats *out, size_t size);
    void (*tag_push)(const char *key, const char *value);
    void (*tag_pop)(void);
    void (*root_enter)(const char *name);
    void (*root_leave)(void);
    void (*pool_alloc)(const char *pool, void *block, size_t size);
    void (*pool_free)(const char *pool, void *block);
    void (*pool_clear)(const char *pool);
    void (*code_add)(const void *start, size_t size, const char *name);
    void (*code_move)(const void *from, const void *to);
    void (*code_remove)(const void *start);
};

#define HEAPLEDGER_TABLE "heapledger_table_1"

/* These functions vanish into their callers, so that no stack and no count of calls has them. */
#define HEAPLEDGER_INLINE                                                                          \
    static __inline__ __attribute__((__always_inline__, __no_instrument_function__, __unused__))

#ifdef __cplusplus
#define HEAPLEDGER_NULL nullptr
#define HEAPLEDGER_CAST(type, value) static_cast<type>(value)
#else
#define HEAPLEDGER_NULL NULL
#define HEAPLEDGER_CAST(type, value) ((type)(value))
#endif

/* A weak symbol would not do: a program that is not position-independent fixes it to 0. */
static __attribute__((__noinline__, __cold__, __no_instrument_function__, __unused__)) void *
heapledger_look_up_(void *absent)
{
    int saved = errno;
    void *found = dlsym(HEAPLEDGER_NULL, HEAPLEDGER_TABLE);
    if (!found)
        dlerror();
    errno = saved;
    return found ? found : absent;
}

HEAPLEDGER_INLINE const struct heapledger_table *heapledger_table_(void)
{
    static void *known;
    static char absent;
    void *found = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (__builtin_expect(!found, 0)) {
        found = heapledger_look_up_(&absent);
        __atomic_store_n(&known, found, __ATOMIC_RELAXED);
    }
    return found == &absent ? HEAPLEDGER_NULL
                            : HEAPLEDGER_CAST(const struct heapledger_table *, found);
}

/* The empty statement keeps the call from becoming a jump, which would drop its caller from the
 * stack. */
#define HEAPLEDGER_CALL(call)                                                                      \
    do {                                                                                           \
        const struct heapledger_table *table_ = heapledger_table_();                               \
        if (table_)                                                                                \
            table_->call;                                                                          \
        __asm__ __volatile__("");                                                                  \
    } while (0)

/* 1 if this process is being profiled, even if recording is stopped. */
HEAPLEDGER_INLINE int heapledger_present(void)
{
    const struct heapledger_table *table = heapledger_table_();
    return table ? table->present() : 0;
}

/* Writes the next numbered profile. Like the next two, it returns 0 or a negative error number,
 * which is -ENOSYS without the profiler. */
HEAPLEDGER_INLINE int heapledger_dump(void)
{
    const struct heapledger_table *table = heapledger_table_();
    return table ? table->dump() : -ENOSYS;
}

/* Gives the bytes of such a file to `write`, in parts and on this thread, and writes no file. */
HEAPLEDGER_INLINE int heapledger_fetch(heapledger_writer *write, void *arg)
{
    const struct heapledger_table *table = heapledger_table_();
    return table ? table->fetch(write, arg) : -ENOSYS;
}

#if defined(__cplusplus) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
#endif

/* `size` is sizeof *out. Without the profiler it is all zeros. */
HEAPLEDGER_INLINE int heapledger_stats(struct heapledger_stats *out, size_t size)
{
    const struct heapledger_table *table = heapledger_table_();
    if (out)
        memset(out, 0, size);
    return table ? table->stats(out, size) : -ENOSYS;
}

#if defined(__cplusplus) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif

/* Clears the figures, and records. */
HEAPLEDGER_INLINE void heapledger_start(void)
{
    HEAPLEDGER_CALL(start());
}

/* Pauses recording. Frees still count. */
HEAPLEDGER_INLINE void heapledger_stop(void)
{
    HEAPLEDGER_CALL(stop());
}

HEAPLEDGER_INLINE void heapledger_resume(void)
{
    HEAPLEDGER_CALL(resume());
}

/* Labels what this thread allocates, until the matching pop. */
HEAPLEDGER_INLINE void heapledger_tag_push(const char *key, const char *value)
{
    HEAPLEDGER_CALL(tag_push(key, value));
}

HEAPLEDGER_INLINE void heapledger_tag_pop(void)
{
    HEAPLEDGER_CALL(tag_pop());
}

/* Counts one entry of a root. A root that is entered inside another is part of the outer one. */
HEAPLEDGER_INLINE void heapledger_root_enter(const char *name)
{
    HEAPLEDGER_CALL(root_enter(name));
}

HEAPLEDGER_INLINE void heapledger_root_leave(void)
{
    HEAPLEDGER_CALL(root_leave());
}

/* Reports the blocks of an arena or a custom allocator. A pool is known by its name alone. */
HEAPLEDGER_INLINE void heapledger_pool_alloc(const char *pool, void *block, size_t size)
{
    HEAPLEDGER_CALL(pool_alloc(pool, block, size));
}

HEAPLEDGER_INLINE void heapledger_pool_free(const char *pool, void *block)
{
    HEAPLEDGER_CALL(pool_free(pool, block));
}

HEAPLEDGER_INLINE void heapledger_pool_clear(const char *pool)
{
    HEAPLEDGER_CALL(pool_clear(pool));
}

/* Names generated code. Call it before the code runs. */
HEAPLEDGER_INLINE void heapledger_code_add(const void *start, size_t size, const char *name)
{
    HEAPLEDGER_CALL(code_add(start, size, name));
}

HEAPLEDGER_INLINE void heapledger_code_move(const void *from, const void *to)
{
    HEAPLEDGER_CALL(code_move(from, to));
}

HEAPLEDGER_INLINE void heapledger_code_remove(const void *start)
{
    HEAPLEDGER_CALL(code_remove(start));
}

#ifdef __cplusplus
}

#define HEAPLEDGER_METHOD __attribute__((__always_inline__, __no_instrument_function__))

namespace heapledger
{

/* Scope guards: `heapledger::tag tenant("tenant", name);` */
class tag
{
  public:
    HEAPLEDGER_METHOD tag(const char *key, const char *value)
    {
        heapledger_tag_push(key, value);
    }
    HEAPLEDGER_METHOD ~tag()
    {
        heapledger_tag_pop();
    }
    tag(const tag &) = delete;
    tag &operator=(const tag &) = delete;
};

class root
{
  public:
    HEAPLEDGER_METHOD explicit root(const char *name)
    {
        heapledger_root_enter(name);
    }
    HEAPLEDGER_METHOD ~root()
    {
        heapledger_root_leave();
    }
    root(const root &) = delete;
    root &operator=(const root &) = delete;
};

} /* namespace heapledger */

#undef HEAPLEDGER_METHOD
#endif

#undef HEAPLEDGER_CALL
#undef HEAPLEDGER_CAST
#undef HEAPLEDGER_NULL
#undef HEAPLEDGER_INLINE
#endif
