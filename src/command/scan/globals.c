/* Modules are found by their headers in memory. The ledger lacks those that never allocated, and
 * has only the first address of one that was loaded again. */
#include "command/scan/survey.h"

#include "common/base/text.h"
#include "common/ledger/module_file.h"

#include <string.h>

enum { MOST_SEGMENTS = 64, MOST_NOTE_BYTES = 1024 };

struct image {
    const struct area *first;
    struct range extent;
    uint64_t bias;
    size_t count;
    Elf64_Phdr segments[MOST_SEGMENTS];

    bool searched; /* for the next two */
    struct symbols *symbols;
    enum holder_kind kind;
    uint32_t variable; /* the holder that was found last, and where it ends */
    uint64_t variable_end;
};

static bool holds(struct range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

static bool read_image(const struct space *space, struct image *image)
{
    const struct area *first = image->first;
    Elf64_Ehdr header;
    if (first->inode == 0 || first->offset != 0 || first->shared || !first->populated ||
        !space_read(space, first->start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > MOST_SEGMENTS ||
        !space_read(space, first->start + header.e_phoff, image->segments,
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
        /* A file that is mapped only to be read has the same header. */
        const struct area *area = space_area(space, start);
        if ((segment->p_flags & PF_W) && segment->p_filesz > 0 &&
            (area == NULL || area->inode != first->inode || !(area->writable || area->written)))
            return false;
    }
    return true;
}

static struct identity identify(const struct space *space, const struct image *image)
{
    struct identity identity = {0};
    for (size_t i = 0; i < image->count && identity.build_id_size == 0; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        uint64_t notes[MOST_NOTE_BYTES / sizeof(uint64_t)];
        size_t size = MIN(segment->p_memsz, sizeof notes);
        if (segment->p_type != PT_NOTE ||
            !space_read(space, image->bias + segment->p_vaddr, notes, size))
            continue;
        const unsigned char *id;
        size = module_build_id(notes, size, segment->p_align, &id);
        if (size > 0 && size <= sizeof identity.build_id)
            memcpy(identity.build_id, id, identity.build_id_size = size);
    }
    return identity;
}

static void find_symbols(struct survey *survey, struct image *image)
{
    image->searched = true;
    image->kind = HOLDER_LIBRARY_GLOBAL;
    struct identity identity = identify(survey->space, image);
    for (size_t i = 0; i < survey->module_count; i++) {
        const struct scan_module *module = &survey->modules[i];
        if (module->symbols == NULL ||
            memcmp(module->record->build_id, identity.build_id, sizeof identity.build_id) != 0 ||
            (identity.build_id_size == 0 &&
             (module->record->bias != image->bias ||
              strcmp(text_base_name(module->path), text_base_name(image->first->path)) != 0)))
            continue;
        image->symbols = module->symbols;
        if (LOAD(&module->record->kind) == MODULE_PROGRAM)
            image->kind = HOLDER_PROGRAM_GLOBAL;
        return;
    }
    if (identity.build_id_size != 0)
        *VECTOR_ADD(&survey->opened) = image->symbols =
            symbols_open(&identity, (const char *const[]){image->first->path, NULL});
}

static void hold(struct survey *survey, struct image *image, uint64_t offset, uint32_t block)
{
    struct graph *graph = &survey->graph;
    if (!image->searched)
        find_symbols(survey, image);
    if (!graph_prefers(graph, block, image->kind))
        return;
    if (offset >= image->variable_end && image->symbols != NULL) {
        struct symbol_variable variable = symbols_find_variable(image->symbols, offset);
        image->variable_end = variable.end;
        if (variable.name != NULL)
            image->variable = graph_add_holder(
                graph, (struct holder){.kind = image->kind, .name = variable.name});
    }
    struct holder unnamed = {HOLDER_UNNAMED_GLOBAL, 0, text_base_name(image->first->path), offset};
    if (offset < image->variable_end)
        graph_hold(graph, block, image->variable);
    else if (graph_prefers(graph, block, unnamed.kind))
        graph_hold(graph, block, graph_add_holder(graph, unnamed));
}

static void read_segment(struct survey *survey, struct image *image, struct words words)
{
    bool is_c_library = holds(image->extent, survey->facts.c_library);
    bool is_allocator = holds(image->extent, survey->facts.usable_size);
    while (space_next(survey->space, &words)) {
        for (size_t i = 0; i < words.count; i++) {
            uint64_t word = words.at[i];
            survey->uses_slack |= word == survey->facts.usable_size && word != 0 && !is_allocator;
            uint32_t block = is_c_library ? survey_find_unless_chunk(survey, word)
                                          : graph_find(&survey->graph, word);
            if (block != GRAPH_NONE)
                hold(survey, image, words.address + i * sizeof word - image->bias, block);
        }
    }
}

static void read_globals(struct survey *survey, struct image *image)
{
    if (holds(image->extent, survey->facts.c_library))
        survey->c_library = image->extent;
    for (size_t i = 0; i < image->count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        uint64_t start = image->bias + segment->p_vaddr;
        uint64_t end = start + segment->p_memsz;
        ranges_add(&survey->claimed, start, end, 0);
        if (holds(image->extent, survey->facts.loader)) {
            survey->loader_data = (struct range){start, end, 0};
            survey->loader_bias = image->bias;
            graph_hold_from(&survey->graph, survey->space, start, end, HOLDER_LOADER);
        } else if (!holds(image->extent, survey->facts.library)) {
            read_segment(survey, image, (struct words){.next = start, .end = end});
        }
    }
}

void survey_globals(struct survey *survey)
{
    for (size_t i = 0; i < survey->space->areas.count; i++) {
        struct image image = {.first = &survey->space->areas.at[i]};
        if (read_image(survey->space, &image))
            read_globals(survey, &image);
    }
}
