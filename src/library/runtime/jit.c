#include "library/runtime/jit.h"

#include "library/record/hook_guard.h"

#include <string.h>

#define LARGEST_FUNCTION (64 * MIB)

/* Rules and saved stacks are kept by address, so those of code that has been in a stack must go
 * with it. */
struct change {
    struct visit visit;
    uintptr_t stale_start;
    uintptr_t stale_end;
};

static bool begin(struct change *change)
{
    *change = (struct change){visit_enter(true), UINTPTR_MAX, 0};
    if (change->visit.thread != NULL)
        lock_take(&host.unwinder.modules.lock, LOCK_MODULES);
    return change->visit.thread != NULL;
}

static void end(struct change *change)
{
    lock_release(&host.unwinder.modules.lock);
    if (change->stale_end != 0) {
        rules_forget(&host.unwinder.rules, change->stale_start, change->stale_end);
        host_next_generation();
    }
    visit_leave(change->visit);
}

static void mark_stale(struct change *change, uintptr_t start, uintptr_t end)
{
    change->stale_start = MIN(change->stale_start, start);
    change->stale_end = MAX(change->stale_end, end);
}

static void remove_function(struct change *change, struct generated_function *function)
{
    if (function->module != 0 && function->life == host.life)
        mark_stale(change, function->start, function->start + function->size);
    generated_remove(&host.generated, function);
}

/* Whether code here was in a stack before it had a name. */
static bool has_rules(uintptr_t start, size_t size)
{
    struct rules_table *table = ACQUIRE(&host.unwinder.rules.table);
    for (size_t i = 1; host.unwinder.modules.has_unreported && i <= size; i++)
        if (rules_find(table, start + i) != RULE_UNKNOWN)
            return true;
    return false;
}

static void add_function(struct change *change, uintptr_t start, uint32_t size, const char *name)
{
    for (struct generated_function *old;
         (old = generated_find(&host.generated, start, start + size)) != NULL;)
        remove_function(change, old);
    if (has_rules(start, size))
        mark_stale(change, start, start + size);
    if (!generated_add(&host.generated, start, size, name))
        atomic_fetch_add(&gate.header->overflows, 1);
}

static struct generated_function *starting_at(const void *start)
{
    struct generated_function *function =
        generated_find(&host.generated, (uintptr_t)start, (uintptr_t)start + 1);
    return function != NULL && function->start == (uintptr_t)start ? function : NULL;
}

static bool is_place(const void *start)
{
    return start != NULL && (uintptr_t)start <= CELL_ADDRESS;
}

void jit_add(const void *start, size_t size, const char *name)
{
    struct change change;
    if (!is_place(start) || size == 0 || !begin(&change))
        return;
    add_function(&change, (uintptr_t)start, (uint32_t)MIN(size, LARGEST_FUNCTION),
                 name != NULL && name[0] != '\0' ? name : "[empty]");
    end(&change);
}

void jit_move(const void *from, const void *to)
{
    struct change change;
    if (!is_place(from) || !is_place(to) || !begin(&change))
        return;
    struct generated_function *function = starting_at(from);
    if (function != NULL) {
        char name[GENERATED_NAME_SIZE];
        uint32_t size = function->size;
        memcpy(name, function->name, sizeof name);
        remove_function(&change, function);
        add_function(&change, (uintptr_t)to, size, name);
    }
    end(&change);
}

void jit_remove(const void *start)
{
    struct change change;
    if (!is_place(start) || !begin(&change))
        return;
    struct generated_function *function = starting_at(start);
    if (function != NULL)
        remove_function(&change, function);
    end(&change);
}
