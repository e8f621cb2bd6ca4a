#include "library/unwind/modules.h"

#include "common/base/os.h"
#include "common/base/text.h"
#include "common/ledger/contexts.h"
#include "common/ledger/module_file.h"
#include "library/libc/image.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

static bool add_link_target(struct text *path, const char *link)
{
    long length = OS_CALL(readlinkat, AT_FDCWD, link, path->start, path->capacity - 1);
    if (length > 0)
        path->start[path->length = (size_t)length] = '\0';
    return length > 0;
}

static void add_path(struct text *path, const struct link_map *map,
                     const struct ledger_module *module)
{
    const char *name = map->l_name;
    if (map == image_of_program()) {
        /* With no AT_BASE the loader was run as the command, and the link would name that. */
        if (getauxval(AT_BASE) != 0 && add_link_target(path, "/proc/thread-self/exe"))
            return;
        name = (const char *)getauxval(AT_EXECFN);
    }
    /* The host may have changed its folder since it loaded the module. */
    char link[MODULE_LINK_SIZE];
    if (name[0] != '/' && add_link_target(path, module_link(link, 0, module)))
        return;
    if (strchr(name, '/') == NULL || text_add_absolute(path, name) < 0) {
        *path = text_in(path->start, path->capacity);
        text_add(path, name);
    }
}

/* Fills in what the program headers tell. Returns where the file's start is mapped, or 0. */
static uintptr_t read_segments(struct ledger_module *module, const struct link_map *map)
{
    size_t count;
    const Elf64_Phdr *segments = image_segments(map, &count);
    uintptr_t file_start = 0;
    for (size_t i = 0; i < count; i++) {
        const Elf64_Phdr *segment = &segments[i];
        uintptr_t address = map->l_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && segment->p_offset == 0)
            file_start = address;
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
            if (module->code_end == 0) {
                module->code_start = segment->p_vaddr;
                module->code_offset = segment->p_offset;
            }
            module->code_end = segment->p_vaddr + segment->p_memsz;
        }
        if (segment->p_type == PT_NOTE && module->build_id_size == 0 && os_readable(address)) {
            const unsigned char *id;
            size_t size = module_build_id((void *)address, segment->p_memsz, segment->p_align, &id);
            if (size > 0 && size <= sizeof module->build_id)
                memcpy(module->build_id, id, module->build_id_size = size);
        }
    }
    return file_start;
}

static void describe(struct modules *modules, struct ledger_module *module,
                     const struct link_map *map)
{
    char buffer[PATH_MAX];
    struct text path = TEXT_IN(buffer);
    uintptr_t file_start = read_segments(module, map);
    add_path(&path, map, module);
    module->path = contexts_text(modules->ledger, buffer);
    struct stat file;
    if (module->build_id_size == 0 && file_start != 0 &&
        OS_CALL(newfstatat, AT_FDCWD, buffer, &file, 0) == 0)
        module->stamp = module_stamp((void *)file_start, &file);
}

static bool same_file(const struct ledger_module *a, const struct ledger_module *b)
{
    return a->path == b->path && a->stamp == b->stamp && a->code_end == b->code_end &&
           memcmp(a->build_id, b->build_id, sizeof a->build_id) == 0;
}

static uint32_t record(struct ledger *ledger, const struct ledger_module *module,
                       enum module_kind kind)
{
    uint32_t count = LOAD(&ledger->view.header->tables[LEDGER_MODULES].count);
    for (uint32_t index = 1; kind == MODULE_LIBRARY && index < count; index++)
        if (same_file(ledger_record(&ledger->view, LEDGER_MODULES, index), module))
            return index;
    uint32_t index = ledger_append(ledger, LEDGER_MODULES, 1);
    if (index != 0) {
        struct ledger_module *stored = ledger_record(&ledger->view, LEDGER_MODULES, index);
        memcpy(stored, module, sizeof *stored);
        RELEASE(&stored->kind, kind);
        ledger_wake_dumper(ledger->view.header);
    }
    return index;
}

static const struct loaded_module *load(struct modules *modules, const struct link_map *map,
                                        uintptr_t bias)
{
    struct ledger_module module = {.bias = bias};
    enum module_kind kind = MODULE_ANONYMOUS;
    if (map != NULL) {
        kind = map == image_of_program() ? MODULE_PROGRAM : MODULE_LIBRARY;
        describe(modules, &module, map);
    } else {
        module.code_end = (uint64_t)UINT32_MAX + 1;
    }
    uint32_t index = record(modules->ledger, &module, kind);
    if (index == 0 || (kind == MODULE_LIBRARY && !modules->watch((uintptr_t)map)))
        return NULL;
    struct loaded_module *loaded = modules->spare;
    if (loaded != NULL)
        modules->spare = loaded->next;
    else if ((loaded = arena_take(modules->arena, sizeof *loaded)) == NULL)
        return NULL;
    *loaded = (struct loaded_module){
        modules->loaded, map, bias, bias + module.code_start, bias + module.code_end, index,
    };
    return modules->loaded = loaded;
}

/* A module with no room in the ledger has index 0. */
static struct loaded_module find(struct modules *modules, const struct link_map *map,
                                 uintptr_t bias)
{
    lock_take(&modules->lock, LOCK_MODULES);
    const struct loaded_module *loaded = modules->loaded;
    while (loaded != NULL && (loaded->map != map || loaded->bias != bias))
        loaded = loaded->next;
    /* pprof takes the first module for the program. */
    if (modules->loaded == NULL && map != image_of_program())
        load(modules, image_of_program(), image_of_program()->l_addr);
    if (loaded == NULL)
        loaded = load(modules, map, bias);
    struct loaded_module copy = loaded != NULL ? *loaded : (struct loaded_module){0};
    lock_release(&modules->lock);
    return copy;
}

void modules_add(struct modules *modules, const struct link_map *map)
{
    find(modules, map, map->l_addr);
}

/* A module with no function at that address has no size. */
static struct loaded_module find_reported(struct modules *modules, uintptr_t call)
{
    struct loaded_module found = {0};
    lock_take(&modules->lock, LOCK_MODULES);
    struct generated_function *function =
        modules->generated != NULL ? generated_find(modules->generated, call, call + 1) : NULL;
    if (function != NULL && (function->module == 0 || function->life != modules->life)) {
        /* Offset 0 means no frame. */
        struct ledger_module module = {.path = contexts_text(modules->ledger, function->name),
                                       .bias = function->start - 1,
                                       .code_start = 1,
                                       .code_end = 1 + (uint64_t)function->size};
        function->module = record(modules->ledger, &module, MODULE_REPORTED);
        function->life = modules->life;
    }
    if (function != NULL)
        found = (struct loaded_module){.bias = function->start - 1,
                                       .code_start = function->start,
                                       .code_end = function->start + function->size,
                                       .index = function->module};
    modules->has_unreported |= function == NULL;
    lock_release(&modules->lock);
    return found;
}

enum code_kind modules_frame(struct modules *modules, uintptr_t return_address, uint32_t *frame)
{
    uintptr_t call = return_address - 1;
    struct dl_find_object found;
    const struct link_map *map =
        _dl_find_object((void *)call, &found) == 0 ? found.dlfo_link_map : NULL;
    *frame = 0;
    if (map != NULL && map->l_ld == _DYNAMIC)
        return CODE_OURS;
    if (map == NULL && !os_readable(call - call % sizeof call))
        return CODE_NONE;

    struct loaded_module module =
        map == NULL ? find_reported(modules, call) : (struct loaded_module){0};
    if (module.code_end == 0)
        module = find(modules, map, map != NULL ? map->l_addr : call >> 32 << 32);
    if (module.index != 0 && (call < module.code_start || call >= module.code_end))
        return CODE_NONE;
    *frame = contexts_frame(modules->ledger, module.index, (uint32_t)(call - module.bias));
    if (*frame == 0) {
        *frame = ROOT_UNKNOWN;
        return CODE_UNRECORDED;
    }
    return map == NULL                        ? CODE_GENERATED
           : map->l_addr == _r_debug.r_ldbase ? CODE_LOADER
                                              : CODE_MODULE;
}

uint32_t modules_mark_guess(struct modules *modules, uint32_t frame)
{
    const struct ledger_node *node = ledger_record(&modules->ledger->view, LEDGER_FRAMES, frame);
    uint32_t marked = contexts_frame(modules->ledger, node->parent | FRAME_GUESS, LOAD(&node->key));
    return marked != 0 ? marked : ROOT_UNKNOWN;
}

bool modules_forget(struct modules *modules, uintptr_t block, uintptr_t *start, uintptr_t *end)
{
    lock_take(&modules->lock, LOCK_MODULES);
    struct loaded_module **link = &modules->loaded;
    while (*link != NULL && (uintptr_t)(*link)->map != block)
        link = &(*link)->next;
    struct loaded_module *gone = *link;
    if (gone != NULL) {
        *start = gone->code_start;
        *end = gone->code_end;
        *link = gone->next;
        gone->next = modules->spare;
        modules->spare = gone;
    }
    lock_release(&modules->lock);
    return gone != NULL;
}
