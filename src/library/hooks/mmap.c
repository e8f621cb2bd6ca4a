/* The mapping functions. Each returns the next definition's result and errno as they are.
 *
 * No lock is held during the call, which may block or allocate. So by the time that an unmap is
 * recorded, another thread may have mapped the same addresses. An unmap therefore takes its turn
 * before the call, a map takes it after, and a range yields only to a later turn. */
#include "library/libc/next_allocator.h"
#include "library/process/start.h"
#include "library/record/record.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <sys/mman.h>

static struct {
    void *_Atomic mmap, *_Atomic mmap64, *_Atomic munmap, *_Atomic mremap;
} next;

static void *remember(void *_Atomic *function, const char *name)
{
    if (UNLIKELY(LOAD(function) == NULL))
        STORE(function, host_next_function(name));
    return LOAD(function);
}

#define REAL(function) ((__typeof__(function) *)remember(&next.function, #function))

static uint64_t take_turn(void)
{
    static _Atomic uint64_t turns;
    return atomic_fetch_add(&turns, 1);
}

static const struct link_map *image_at(uintptr_t return_address)
{
    struct dl_find_object found;
    return _dl_find_object((void *)(return_address - 1), &found) == 0 ? found.dlfo_link_map : NULL;
}

/* The allocator may lie behind a wrapper. One inside the program hides its blocks from us, so its
 * mappings are all that can be shown. */
static bool is_allocator(const struct link_map *image)
{
    return image != NULL && image != image_of_program() &&
           (image == allocator_find()->image ||
            (image_symbol(image, "malloc") != NULL && image_symbol(image, "mmap") == NULL));
}

/* libunwind maps its own memory while it works for us. */
static bool is_for_us(struct registers caller)
{
    bool inside = local.pass == PASS_RECORDING || local.pass == PASS_IGNORING;
    const struct link_map *image = inside ? image_at(caller.pc) : NULL;
    return image != NULL && text_starts_with(text_base_name(image->l_name), "libunwind");
}

/* Returns whether the regions may be used. Either way, `pass` must go to host_heed. */
static bool enter(uint32_t *pass)
{
    *pass = local.pass;
    host_heed(PASS_RECORDING);
    if (*pass != PASS_RECORDING)
        start_once();
    else if (gate.header != NULL)
        ledger_count_loss(&host.ledger, LOSS_REENTRY);
    return *pass != PASS_RECORDING && gate.header != NULL;
}

static void assign(void *start, size_t size, enum region_owner owner, uint64_t turn,
                   struct registers caller)
{
    struct region region = {(uintptr_t)start, (uintptr_t)start + ROUND_UP(size, OS_PAGE), owner, 0,
                            turn};
    /* A process that has not started has nothing to forget. */
    if ((owner == REGION_NOBODY && gate.header == NULL) || region.end > CELL_ADDRESS ||
        is_for_us(caller))
        return;
    uint32_t pass;
    bool entered = enter(&pass);
    uint32_t life = host.life;
    if (entered && owner == REGION_PROGRAM && !LOAD(&host.ledger.view.header->paused)) {
        host_heed(pass);
        region.site = record_site(caller);
        /* A signal handler may have forked meanwhile, and the site would be the parent's. */
        entered = enter(&pass) && host.life == life;
    }
    if (entered && !regions_assign(&host.regions, &host.blocks, region))
        record_loss(LOSS_BLOCK);
    host_heed(pass);
}

static enum region_owner owner_of(void *address, struct registers caller)
{
    if (gate.header == NULL || is_for_us(caller))
        return REGION_NOBODY;
    uint32_t pass;
    enum region_owner owner =
        enter(&pass) ? regions_owner(&host.regions, (uintptr_t)address) : REGION_NOBODY;
    host_heed(pass);
    return owner;
}

static void *note_map(void *start, size_t size, int protection, int flags, struct registers caller)
{
    if (start == MAP_FAILED)
        return start;
    enum region_owner owner = !(flags & MAP_ANONYMOUS)            ? REGION_NOBODY
                              : is_allocator(image_at(caller.pc)) ? REGION_ALLOCATOR
                              : protection == PROT_NONE           ? REGION_RESERVED
                                                                  : REGION_PROGRAM;
    assign(start, size, owner, take_turn(), caller);
    return start;
}

EXPORT void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *start = REAL(mmap)(address, size, protection, flags, fd, offset);
    return note_map(start, size, protection, flags, CPU_CALLER());
}

EXPORT void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
    void *start = REAL(mmap64)(address, size, protection, flags, fd, offset);
    return note_map(start, size, protection, flags, CPU_CALLER());
}

EXPORT int munmap(void *start, size_t size)
{
    uint64_t turn = take_turn();
    int result = REAL(munmap)(start, size);
    if (result == 0)
        assign(start, size, REGION_NOBODY, turn, CPU_CALLER());
    return result;
}

EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(rest, void *) : NULL;
    va_end(rest);
    struct registers caller = CPU_CALLER();
    enum region_owner owner = owner_of(old, caller);
    uint64_t turn = take_turn();
    void *start = REAL(mremap)(old, old_size, size, flags, wanted);
    if (start == MAP_FAILED)
        return start;
    assign(start, size, owner, take_turn(), caller);
    if (!(flags & MREMAP_DONTUNMAP))
        assign(old, old_size, REGION_NOBODY, turn, caller);
    return start;
}
