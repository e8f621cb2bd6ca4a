/* Finds the roots in global variables: the writable segments of the loaded modules.
 *
 * Modules are found by their ELF headers in memory, because the ledger lacks those that never
 * allocated, and has only the first address of one that was loaded again. */
#include "command/scan/root_search.h"

#include "common/base/text.h"

#include <string.h>

enum { MAX_SEGMENTS = 64, MAX_NOTE_BYTES = 1024 };

struct loaded_image {
    const struct maps_entry *first;
    struct range extent;
    uint64_t bias;
    size_t count;
    Elf64_Phdr segments[MAX_SEGMENTS];

    bool searched; /* whether `symbols` and `kind` are set */
    struct symbols *symbols;
    enum holder_kind kind;
    uint32_t variable; /* the holder that was found last, and where it ends */
    uint64_t variable_end;
};

static bool read_image(const struct host_memory *memory, struct loaded_image *image)
{
    const struct maps_entry *first = image->first;
    Elf64_Ehdr header;
    if (first->inode == 0 || first->offset != 0 || first->shared || !maps_has_pages(first) ||
        !host_memory_read(memory, first->start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > MAX_SEGMENTS ||
        !host_memory_read(memory, first->start + header.e_phoff, image->segments,
                          header.e_phnum * sizeof(Elf64_Phdr)))
        return false;
    image->count = header.e_phnum;
    image->extent.start = first->start;
    for (size_t i = 0; i < image->count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type != PT_LOAD)
            continue;
        if (image->extent.end == 0)
            image->bias = first->start - (segment->p_vaddr - segment->p_offset);
        uint64_t start = image->bias + segment->p_vaddr;
        image->extent.end = start + segment->p_memsz;
        /* An ELF file that is only mapped as data has the same header, but no writable segment. */
        const struct maps_entry *region = maps_find(&memory->maps, start);
        if ((segment->p_flags & PF_W) && segment->p_filesz > 0 &&
            (region == NULL || region->inode != first->inode ||
             !(region->writable || maps_is_written(region))))
            return false;
    }
    return true;
}

static struct identity identify(const struct host_memory *memory, const struct loaded_image *image)
{
    struct identity identity = {0};
    for (size_t i = 0; i < image->count && identity.build_id_size == 0; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        uint64_t notes[MAX_NOTE_BYTES / sizeof(uint64_t)];
        size_t size = MIN(segment->p_memsz, sizeof notes);
        if (segment->p_type != PT_NOTE ||
            !host_memory_read(memory, image->bias + segment->p_vaddr, notes, size))
            continue;
        const unsigned char *id;
        size = module_build_id(notes, size, segment->p_align, &id);
        if (size > 0 && size <= sizeof identity.build_id)
            memcpy(identity.build_id, id, identity.build_id_size = size);
    }
    return identity;
}

static void find_symbols(struct root_search *search, struct loaded_image *image)
{
    image->searched = true;
    image->kind = HOLDER_LIBRARY_GLOBAL;
    struct identity identity = identify(search->memory, image);
    VECTOR_FOR_EACH (module, &search->code->modules) {
        if (module->symbols == NULL ||
            memcmp(module->record.build_id, identity.build_id, sizeof identity.build_id) != 0 ||
            (identity.build_id_size == 0 &&
             (module->record.bias != image->bias ||
              strcmp(text_base_name(module->path), text_base_name(image->first->path)) != 0)))
            continue;
        image->symbols = module->symbols;
        if (LOAD(&module->record.kind) == MODULE_PROGRAM)
            image->kind = HOLDER_PROGRAM_GLOBAL;
        return;
    }
    if (identity.build_id_size != 0)
        *VECTOR_ADD(&search->opened) = image->symbols =
            symbols_open_module(&identity, (struct module_source){.path = image->first->path});
}

/* Notes that the global at `offset` in the image points to the block. */
static void add_root(struct root_search *search, struct loaded_image *image, uint64_t offset,
                     uint32_t block)
{
    struct graph *graph = &search->graph;
    if (!image->searched)
        find_symbols(search, image);
    if (!graph_prefers(graph, block, image->kind))
        return;
    if (offset >= image->variable_end && image->symbols != NULL) {
        const char *name = symbols_find_variable(image->symbols, offset, &image->variable_end);
        if (name != NULL)
            image->variable = graph_add_holder(graph, (struct holder){image->kind, .name = name});
    }
    struct holder unnamed = {HOLDER_UNNAMED_GLOBAL, 0, text_base_name(image->first->path), offset};
    if (offset < image->variable_end)
        graph_add_root(graph, block, image->variable);
    else if (graph_prefers(graph, block, unnamed.kind))
        graph_add_root(graph, block, graph_add_holder(graph, unnamed));
}

static void read_segment(struct root_search *search, struct loaded_image *image, struct words words)
{
    bool is_c_library = range_contains(image->extent, search->info.c_library);
    bool is_allocator = range_contains(image->extent, search->info.usable_size);
    while (host_memory_next(search->memory, &words)) {
        for (size_t i = 0; i < words.count; i++) {
            uint64_t word = words.at[i];
            search->uses_slack |= word == search->info.usable_size && word != 0 && !is_allocator;
            uint32_t block = is_c_library ? graph_find_strict(&search->graph, word)
                                          : graph_find(&search->graph, word);
            if (block != GRAPH_NONE)
                add_root(search, image, words.address + i * sizeof word - image->bias, block);
        }
    }
}

static void read_globals(struct root_search *search, struct loaded_image *image)
{
    if (range_contains(image->extent, search->info.c_library))
        search->c_library = image->extent;
    for (size_t i = 0; i < image->count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        uint64_t start = image->bias + segment->p_vaddr;
        uint64_t end = start + segment->p_memsz;
        ranges_add(&search->claimed, start, end, 0);
        if (range_contains(image->extent, search->info.loader)) {
            search->loader_data = (struct range){start, end, 0};
            search->loader_bias = image->bias;
            graph_add_roots(&search->graph, start, end, HOLDER_LOADER);
        } else if (!range_contains(image->extent, search->info.library)) {
            read_segment(search, image, (struct words){.next = start, .end = end});
        }
    }
}

void global_roots_find(struct root_search *search)
{
    VECTOR_FOR_EACH (region, &search->memory->maps) {
        struct loaded_image image = {.first = region};
        if (read_image(search->memory, &image))
            read_globals(search, &image);
    }
}
