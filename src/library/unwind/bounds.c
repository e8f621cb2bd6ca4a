#include "library/unwind/bounds.h"

#include "common/base/os.h"

#include <pthread.h>
#include <string.h>

extern void *__libc_stack_end; // NOLINT(bugprone-reserved-identifier)

/* Further below the known part than this, an address is taken for another stack unexamined. */
#define LONGEST_STRIDE (64 * MIB)

static uintptr_t main_thread;

void bounds_note_main_thread(void)
{
    main_thread = (uintptr_t)pthread_self();
}

/* The start of a thread's stack, or 0. It may have no guard page to tell it from a coroutine's
 * below. pthread_getattr_np allocates and locks, so this looks for the start and size that glibc
 * keeps side by side in the descriptor. */
static uintptr_t start_of_stack(uintptr_t self)
{
    enum { DESCRIPTOR_WORDS = 256, MOST_ABOVE = 16 * 1024 };
    const uintptr_t *words = (const uintptr_t *)self;
    for (size_t i = 0; i + 1 < DESCRIPTOR_WORDS; i++)
        if (words[i] >= OS_PAGE && words[i] < self - OS_PAGE && words[i + 1] >= OS_PAGE &&
            words[i + 1] < self / 2 && words[i] + words[i + 1] - self < MOST_ABOVE)
            return words[i];
    return 0;
}

uintptr_t bounds_main_top(void)
{
    return (uintptr_t)__libc_stack_end;
}

void bounds_init(struct bounds *bounds)
{
    /* glibc keeps a thread's descriptor at the top of its stack. */
    uintptr_t self = (uintptr_t)pthread_self();
    uintptr_t top = self == main_thread ? (uintptr_t)__libc_stack_end : self;
    *bounds = (struct bounds){.low = top - top % OS_PAGE, .top = top};
    bounds->floor = self == main_thread ? 0 : start_of_stack(self);
}

bool bounds_extend(struct bounds *bounds, uintptr_t sp)
{
    uintptr_t first = sp - sp % OS_PAGE;
    bool own = sp > bounds->floor && sp < bounds->low && bounds->low - sp < LONGEST_STRIDE;
    /* Upwards, because a probe below the main thread's stack would make it grow. */
    for (uintptr_t page = first + OS_PAGE; own && page < bounds->low; page += OS_PAGE) {
        own = os_readable(page);
        if (!own)
            bounds->floor = page;
    }
    if (own)
        bounds->low = MAX(first, bounds->floor);
    else
        bounds->proven = first;
    return own;
}

bool bounds_read(struct bounds *bounds, uintptr_t address, uintptr_t *value)
{
    uintptr_t page = address - address % OS_PAGE;
    bool own = address >= bounds->low && address <= bounds->top - sizeof *value;
    bool proven =
        page != 0 && page == bounds->proven && address % OS_PAGE <= OS_PAGE - sizeof *value;
    if (!own && !proven) {
        if (!os_readable(address))
            return false;
        bounds->proven = page;
    }
    memcpy(value, (const void *)address, sizeof *value);
    return true;
}
