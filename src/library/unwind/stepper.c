#include "library/unwind/stepper.h"

#include "common/base/compiler.h"
#include "common/base/os.h"
#include "library/libc/private_library.h"
#include "library/libc/rebind.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

/* libunwind exports this, but no installed header declares it. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
int search_unwind_table(unw_addr_space_t space, unw_word_t pc, unw_dyn_info_t *table,
                        unw_proc_info_t *info, int need_unwind_info, void *argument);

#define FUNCTIONS(each)                                                                            \
    each(unw_create_addr_space) each(unw_set_caching_policy) each(unw_flush_cache)                 \
        each(unw_init_remote) each(unw_step) each(unw_get_reg) each(unw_is_signal_frame)           \
            each(search_unwind_table)
#define QUOTE(name) #name
#define DECLARE(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)
#define FIND(name)                                                                                 \
    found &= (lib.name = (__typeof__(name) *)image_function(map, QUOTE(name))) != NULL;

static struct {
    FUNCTIONS(DECLARE)
    unw_addr_space_t spaces[2]; /* by whether it caches */
    _Atomic bool ready;
    _Atomic unsigned inside; /* threads that may hold one of its locks */
    _Atomic unsigned forks;  /* under way */
} lib;

/* The start of .eh_frame_hdr, as every linker writes it. */
struct table_header {
    uint8_t version;
    uint8_t frames_encoding;
    uint8_t count_encoding;
    uint8_t table_encoding;
    int32_t frames;
    uint32_t count;
};

enum { SIZE_MASK = 0x07, FOUR_BYTES = 0x03, SIGNED_FROM_HEADER = 0x3b };

static bool is_searchable(const struct table_header *header)
{
    return header != NULL && header->version == 1 &&
           (header->frames_encoding & SIZE_MASK) == FOUR_BYTES &&
           header->count_encoding == FOUR_BYTES && header->table_encoding == SIGNED_FROM_HEADER;
}

static int find_proc_info(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *info,
                          int need_unwind_info, void *argument)
{
    struct stepper *stepper = argument;
    struct image_location found = image_locate(pc);
    const struct table_header *header = found.eh_frame_hdr;
    int result = -UNW_ENOINFO;
    if (is_searchable(header)) {
        stepper->module_start = found.start;
        stepper->module_end = found.end;
        unw_dyn_info_t table = {
            .start_ip = stepper->module_start,
            .end_ip = stepper->module_end,
            .format = UNW_INFO_FORMAT_REMOTE_TABLE,
            .u.rti = {.segbase = (uintptr_t)header,
                      .table_len = header->count,
                      .table_data = (uintptr_t)(header + 1)},
        };
        result = lib.search_unwind_table(space, pc, &table, info, need_unwind_info, argument);
    }
    /* Any other error keeps libunwind from making guesses of its own. */
    stepper->undescribed = result == -UNW_ENOINFO;
    return stepper->undescribed ? -UNW_EUNSPEC : result;
}

static void put_unwind_info(unw_addr_space_t space, unw_proc_info_t *info, void *argument)
{
    (void)space, (void)info, (void)argument;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
static int get_dyn_info_list_addr(unw_addr_space_t space, unw_word_t *address, void *argument)
{
    (void)space, (void)address, (void)argument;
    return -UNW_ENOINFO;
}

static int access_mem(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                      void *argument)
{
    (void)space;
    struct stepper *stepper = argument;
    if (write)
        return -UNW_EINVAL;
    if (address >= stepper->module_start && address < stepper->module_end &&
        address % sizeof *value == 0) {
        *value = *(const unw_word_t *)address;
        return 0;
    }
    return stepper->read(stepper, address, value) ? 0 : -UNW_EINVAL;
}

static int access_reg(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write,
                      void *argument)
{
    (void)space;
    struct stepper *stepper = argument;
    if (write || number < 0 || number >= CPU_REGISTERS)
        return -UNW_EBADREG;
    /* libunwind looks the first address up as it is, and a call may end its function. */
    *value = stepper->registers[number] - (number == CPU_PC);
    return 0;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
static int refuse_pipe(int *ends, int flags)
{
    (void)ends, (void)flags;
    errno = ENOSYS;
    return -1;
}

static void *swap_pipe(const char *name, void *current, void *argument)
{
    void **other = argument;
    if (strcmp(name, "pipe2") != 0)
        return current;
    void *wanted = *other;
    *other = current;
    return wanted;
}

static bool create_spaces(const struct link_map *map)
{
    unw_accessors_t accessors = {
        .find_proc_info = find_proc_info,
        .put_unwind_info = put_unwind_info,
        .get_dyn_info_list_addr = get_dyn_info_list_addr,
        .access_mem = access_mem,
        .access_reg = access_reg,
    };
    for (int cached = 0; cached <= 1; cached++)
        if ((lib.spaces[cached] = lib.unw_create_addr_space(&accessors, 0)) == NULL)
            return false;
    /* Its set-up opens a pipe that only local unwinding uses, and that opens it again on demand. */
    void *other = (void *)refuse_pipe;
    rebind_references(map, swap_pipe, &other);
    lib.unw_set_caching_policy(lib.spaces[false], UNW_CACHE_NONE);
    lib.unw_set_caching_policy(lib.spaces[true], UNW_CACHE_GLOBAL);
    rebind_references(map, swap_pipe, &other);
    return true;
}

const char *stepper_load(void)
{
    const struct link_map *map = private_library_open(CPU_LIBUNWIND);
    if (map == NULL)
        return "cannot load " CPU_LIBUNWIND " (Debian package libunwind8)";
    bool found = true;
    FUNCTIONS(FIND)
    if (!found || !create_spaces(map))
        return "cannot use this " CPU_LIBUNWIND;
    RELEASE(&lib.ready, true);
    return NULL;
}

/* Bounded, as a thread that waits for a fork may hold a lock that the fork needs. */
static void await_zero(_Atomic unsigned *count)
{
    enum { NAPS = 2000, NAP_NANOSECONDS = 50000 };
    for (unsigned naps = 0; naps < NAPS && atomic_load(count) != 0; naps++)
        os_sleep(NAP_NANOSECONDS);
}

static void enter(void)
{
    await_zero(&lib.forks);
    atomic_fetch_add(&lib.inside, 1);
}

void stepper_before_fork(void)
{
    atomic_fetch_add(&lib.forks, 1);
    await_zero(&lib.inside);
}

void stepper_after_fork_in_parent(void)
{
    atomic_fetch_sub(&lib.forks, 1);
}

void stepper_after_fork_in_child(void)
{
    STORE(&lib.forks, 0);
    if (LOAD(&lib.inside) != 0)
        STORE(&lib.ready, false);
}

bool stepper_is_ready(void)
{
    return ACQUIRE(&lib.ready);
}

bool stepper_start(struct stepper *stepper, bool cached)
{
    stepper->module_start = stepper->module_end = 0;
    return lib.unw_init_remote(&stepper->cursor, lib.spaces[cached], stepper) == 0;
}

enum stepper_result stepper_step(struct stepper *stepper)
{
    stepper->undescribed = false;
    enter();
    int result = lib.unw_step(&stepper->cursor);
    atomic_fetch_sub(&lib.inside, 1);
    if (result >= 0)
        return result > 0 ? STEPPER_STEPPED : STEPPER_OUTERMOST;
    return stepper->undescribed ? STEPPER_UNDESCRIBED : STEPPER_FAILED;
}

bool stepper_position(struct stepper *stepper, struct registers *at)
{
    if (lib.unw_get_reg(&stepper->cursor, CPU_PC, &at->pc) != 0 ||
        lib.unw_get_reg(&stepper->cursor, CPU_SP, &at->sp) != 0 ||
        lib.unw_get_reg(&stepper->cursor, CPU_FP, &at->fp) != 0)
        return false;
    at->pc += lib.unw_is_signal_frame(&stepper->cursor) > 0;
    return true;
}

void stepper_forget(void)
{
    if (stepper_is_ready())
        lib.unw_flush_cache(lib.spaces[true], 0, 0);
}
