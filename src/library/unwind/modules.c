#include "library/unwind/modules.h"

#include "common/ledger/intern.h"
#include "library/libc/image_file.h"

static bool same_file(const struct ledger_module *a, const struct ledger_module *b)
{
    return a->path == b->path && a->stamp == b->stamp && a->code_end == b->code_end &&
           memcmp(a->build_id, b->build_id, sizeof a->build_id) == 0;
}

static uint32_t add_to_ledger(struct ledger *ledger, const struct ledger_module *module,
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

static const struct loaded_module *add_loaded(struct modules *modules, const struct link_map *map,
                                              uintptr_t bias)
{
    ASSERT(lock_is_held(LOCK_MODULES));
    struct ledger_module module = {.bias = bias};
    enum module_kind kind = MODULE_ANONYMOUS;
    if (map != NULL) {
        kind = map == image_of_program() ? MODULE_PROGRAM : MODULE_LIBRARY;
        char path[PATH_MAX];
        image_file_describe(map, &module, path);
        module.path = intern_text(modules->ledger, path);
    } else {
        module.code_end = (uint64_t)UINT32_MAX + 1;
    }
    uint32_t index = add_to_ledger(modules->ledger, &module, kind);
    if (index == 0 || (kind == MODULE_LIBRARY && !modules->notify_on_free((uintptr_t)map)))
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

/* Finds the module, or adds it. Its index is 0 if the ledger has no room for it. */
static struct loaded_module find(struct modules *modules, const struct link_map *map,
                                 uintptr_t bias)
{
    lock_take(&modules->lock, LOCK_MODULES);
    const struct loaded_module *loaded = modules->loaded;
    while (loaded != NULL && (loaded->map != map || loaded->bias != bias))
        loaded = loaded->next;
    /* pprof takes the first module for the program. */
    if (modules->loaded == NULL && map != image_of_program())
        add_loaded(modules, image_of_program(), image_bias(image_of_program()));
    if (loaded == NULL)
        loaded = add_loaded(modules, map, bias);
    struct loaded_module copy = loaded != NULL ? *loaded : (struct loaded_module){0};
    lock_release(&modules->lock);
    return copy;
}

void modules_add(struct modules *modules, const struct link_map *map)
{
    find(modules, map, image_bias(map));
}

/* Each reported function is a module of its own. The result is zeroed if none holds `call`. */
static struct loaded_module find_reported(struct modules *modules, uintptr_t call)
{
    struct loaded_module found = {0};
    lock_take(&modules->lock, LOCK_MODULES);
    struct generated_function *function =
        modules->generated != NULL ? generated_find(modules->generated, call, call + 1) : NULL;
    if (function != NULL &&
        (function->module == 0 || function->incarnation != modules->incarnation)) {
        /* The function starts at offset 1, as 0 marks a frame that is not yet written. */
        struct ledger_module module = {.path = intern_text(modules->ledger, function->name),
                                       .bias = function->start - 1,
                                       .code_start = 1,
                                       .code_end = 1 + (uint64_t)function->size};
        function->module = add_to_ledger(modules->ledger, &module, MODULE_REPORTED);
        function->incarnation = modules->incarnation;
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
    const struct link_map *map = image_locate(call).image;
    *frame = 0;
    if (map != NULL && image_is_self(map))
        return CODE_OURS;
    if (map == NULL && !os_readable(call - call % sizeof call))
        return CODE_NONE;

    /* A frame keeps the low 32 bits of its offset, and 0 marks one that is not yet written. A call
     * is longer than a byte, so the byte before will do. */
    if ((uint32_t)(call - (map != NULL ? image_bias(map) : 0)) == 0)
        call--;
    struct loaded_module module =
        map == NULL ? find_reported(modules, call) : (struct loaded_module){0};
    if (module.code_end == 0)
        module = find(modules, map, map != NULL ? image_bias(map) : call >> 32 << 32);
    if (module.index != 0 && (call < module.code_start || call >= module.code_end))
        return CODE_NONE;
    *frame = intern_frame(modules->ledger, module.index, (uint32_t)(call - module.bias));
    if (*frame == 0) {
        *frame = ROOT_UNKNOWN;
        return CODE_UNRECORDED;
    }
    return map == NULL ? CODE_GENERATED : image_is_loader(map) ? CODE_LOADER : CODE_MODULE;
}

uint32_t modules_mark_guess(struct modules *modules, uint32_t frame)
{
    const struct ledger_node *node = ledger_record(&modules->ledger->view, LEDGER_FRAMES, frame);
    uint32_t marked = intern_frame(modules->ledger, node->parent | FRAME_GUESS, LOAD(&node->key));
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
