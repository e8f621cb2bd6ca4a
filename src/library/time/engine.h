/* The sources of time samples. A host that asks for none has none of their hooks: they are put in
 * by redirecting glibc's symbols, and are not exported. */
#pragma once

#include <stddef.h>

struct engine {
    unsigned events;    /* it runs if any of these is asked for */
    void (*hook)(void); /* once in each program */
    /* These may be NULL, and may be called again and again, on any thread. */
    void (*start)(void);
    void (*stop)(void);
    void (*adopt_thread)(void); /* the calling one, whose labels may have changed too */
};

/* Each is defined in the file of its name. */
// clang-format off
#define ENGINE_LIST(each) \
    each(CPU) \
    each(LOCK)
// clang-format on

#define ENGINE_DECLARE(name) extern const struct engine name##_ENGINE;
ENGINE_LIST(ENGINE_DECLARE)

/* From the constructor. */
void engines_hook(void);

/* In each process, once it has a ledger and the hooks are in; and to go on after engines_stop. */
void engines_start(void);
void engines_stop(void);
void engines_adopt_thread(void);

struct engine_hook {
    const char *name;
    void *hook;
    void *real; /* where to keep glibc's function */
};

/* ENGINE_HOOK(sigaction) needs hook_sigaction and real.sigaction. */
#define ENGINE_HOOK(name)                                                                          \
    {                                                                                              \
#name, (void *)hook_##name, &real.name                                                     \
    }
#define ENGINE_POINTER(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)

void engine_redirect(const struct engine_hook *hooks, size_t count);
