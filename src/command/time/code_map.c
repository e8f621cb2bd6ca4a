#include "command/time/code_map.h"

#include "command/proc/process.h"
#include "common/base/text.h"
#include "common/ledger/contexts.h"

#include <inttypes.h>
#include <string.h>
#include <sys/auxv.h>

#define VDSO "[vdso]"

/* Reading the maps takes a lock of the host's, so it gets a small share of the time: less for
 * noticing that a library has been replaced than for finding code that is new. */
#define SHORTEST_AGE (50 * MILLISECOND)
enum { AGE_PER_READING = 200, PAUSE_PER_READING = 10, MOST_MODULES = 1 << 16 };

static void clear_regions(struct layout *layout)
{
    for (size_t i = 0; i < layout->regions.count; i++)
        free(layout->regions.at[i].path);
    layout->regions.count = 0;
}

static char *after_field(char *at)
{
    at += strcspn(at, " ");
    return at + strspn(at, " ");
}

static bool parse_region(char *line, struct region *region)
{
    line[strcspn(line, "\n")] = '\0';
    *region = (struct region){.start = strtoull(line, &line, 16)};
    region->end = strtoull(line + (*line == '-'), &line, 16);
    if (strlen(line) < strlen(" r-xp") || line[3] != 'x')
        return false;
    line = after_field(line + 1);
    region->file_offset = strtoull(line, NULL, 16);
    line = after_field(after_field(line));
    region->inode = strtoull(line, NULL, 10);
    line = after_field(line);
    if (*line == '/' || strcmp(line, VDSO) == 0)
        region->path = memory_copy_string(line);
    return true;
}

/* After an exec, the maps are another program's. */
static void read_maps(struct layout *layout)
{
    uint64_t began = os_now(CLOCK_THREAD_CPUTIME_ID);
    struct layout found = {0};
    FILE *maps = process_open(layout->pid, "maps");
    char *line = NULL;
    struct region region;
    for (size_t size = 0; maps != NULL && getline(&line, &size, maps) > 0;)
        if (parse_region(line, &region))
            *VECTOR_ADD(&found.regions) = region;
    free(line);
    if (maps != NULL)
        fclose(maps);
    if (found.regions.count > 0 && LOAD(&layout->host->view.header->state) != HOST_EXECUTING) {
        __typeof__(found.regions) old = layout->regions;
        layout->regions = found.regions;
        found.regions = old;
    }
    clear_regions(&found);
    free(found.regions.at);
    layout->reading_time = os_now(CLOCK_THREAD_CPUTIME_ID) - began;
    layout->read_at = os_now(CLOCK_MONOTONIC);
    layout->is_fresh = true;
}

static struct binary *add_binary(struct layout *layout, const char *path, uint64_t inode)
{
    struct binary *binary = *VECTOR_ADD(&layout->binaries) = NEW(struct binary, 1);
    binary->path = memory_copy_string(path);
    binary->inode = inode;
    const char *name = text_base_name(path);
    binary->role = text_starts_with(name, "libheapledger.so") ? ROLE_OURS
                   : text_starts_with(name, "libunwind")      ? ROLE_UNWINDER
                   : text_starts_with(name, "ld-linux")       ? ROLE_LOADER
                                                              : ROLE_PLAIN;
    return binary;
}

static struct binary *add_recorded(struct layout *layout, uint32_t index,
                                   const struct ledger_module *record)
{
    char path[LEDGER_LONGEST_TEXT + 1];
    struct binary *binary = add_binary(layout, reader_text(layout->host, record->path, path), 0);
    binary->recorded = index;
    memcpy(&binary->module, record, sizeof *record);
    struct identity identity = identity_of_module(&binary->module);
    char *link = memory_format("/proc/%d/exe", layout->pid);
    char *in_root = memory_format("/proc/%d/root/%s", layout->pid, path);
    (void)(elf_file_open(&binary->file, path, &identity) ||
           elf_file_open(&binary->file, in_root, &identity) ||
           elf_file_open(&binary->file, link, &identity));
    free(in_root);
    free(link);
    return binary;
}

static bool holds(const struct ledger_module *module, uint64_t address)
{
    return address - module->bias - module->code_start < module->code_end - module->code_start;
}

/* The latest file that the host has recorded there, or NULL. */
static struct binary *find_recorded(struct layout *layout, uint64_t address)
{
    reader_refresh(layout->host);
    for (uint32_t i = MIN(layout->host->counts[LEDGER_MODULES], (uint32_t)MOST_MODULES); i > 1;) {
        const struct ledger_module *record =
            ledger_record(&layout->host->view, LEDGER_MODULES, --i);
        uint32_t kind = ACQUIRE(&record->kind);
        if ((kind != MODULE_PROGRAM && kind != MODULE_LIBRARY) || !holds(record, address))
            continue;
        for (size_t j = 0; j < layout->binaries.count; j++)
            if (layout->binaries.at[j]->recorded == i)
                return layout->binaries.at[j];
        return layout->binaries.count < MOST_MODULES ? add_recorded(layout, i, record) : NULL;
    }
    return NULL;
}

/* The kernel gives every process the same one. */
static void open_vdso(struct binary *binary, const struct region *region)
{
    char *own = (char *)getauxval(AT_SYSINFO_EHDR);
    if (own != NULL)
        elf_file_open_memory(&binary->file, own, region->end - region->start);
}

/* Only root may follow the link. */
static bool open_mapped(const struct layout *layout, const struct region *region,
                        struct elf_file *file, struct identity *identity)
{
    char *link = memory_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, layout->pid,
                               region->start, region->end);
    char *in_root = memory_format("/proc/%d/root%s", layout->pid, region->path);
    if (elf_file_identify(file, region->path, identity) && file->status.st_ino != region->inode)
        elf_file_close(file);
    bool found = file->elf != NULL || elf_file_identify(file, link, identity) ||
                 elf_file_identify(file, in_root, identity);
    free(in_root);
    free(link);
    return found;
}

/* A file that cannot be opened gets a binary too, so that it is tried once. */
static struct binary *binary_for(struct layout *layout, const struct region *region)
{
    for (size_t i = 0; i < layout->binaries.count; i++)
        if (layout->binaries.at[i]->inode == region->inode &&
            strcmp(layout->binaries.at[i]->path, region->path) == 0)
            return layout->binaries.at[i];
    struct binary *binary = add_binary(layout, region->path, region->inode);
    struct identity identity = {0};
    if (strcmp(region->path, VDSO) == 0)
        open_vdso(binary, region);
    else
        open_mapped(layout, region, &binary->file, &identity);
    binary_describe(binary, &identity);
    binary->module.bias = region->start - binary_address_of(binary, region->file_offset);
    return binary;
}

static void resolve(struct layout *layout, struct region *region, uint64_t address)
{
    struct binary *binary = binary_for(layout, region);
    if (binary->file.elf != NULL) {
        region->binary = binary;
        region->bias = region->start - binary_address_of(binary, region->file_offset);
    } else if ((region->binary = find_recorded(layout, address)) != NULL) {
        region->bias = region->binary->module.bias;
    }
    /* What is left is generated code, which a runtime may keep in a file that is not ELF. */
    free(region->path);
    region->path = NULL;
}

static size_t place_of(const struct layout *layout, uint64_t address)
{
    size_t low = 0;
    for (size_t high = layout->regions.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (layout->regions.at[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct region *layout_peek(struct layout *layout, uint64_t address)
{
    size_t place = place_of(layout, address);
    if (place == layout->regions.count || layout->regions.at[place].start > address)
        return NULL;
    struct region *region = &layout->regions.at[place];
    if (region->path != NULL)
        resolve(layout, region, address);
    return region;
}

static const struct region *add_region(struct layout *layout, struct binary *binary,
                                       uint64_t address)
{
    const struct ledger_module *module = &binary->module;
    struct region region = {module->bias + module->code_start, module->bias + module->code_end,
                            .binary = binary, .bias = module->bias};
    size_t place = place_of(layout, address);
    size_t later = layout->regions.count - place;
    struct region *at = VECTOR_ADD(&layout->regions) - later;
    memmove(at + 1, at, later * sizeof *at);
    region.start = place > 0 ? MAX(region.start, at[-1].end) : region.start;
    region.end = later > 0 ? MIN(region.end, at[1].start) : region.end;
    *at = region;
    return at;
}

const struct region *layout_find(struct layout *layout, uint64_t address)
{
    const struct region *region = layout_peek(layout, address);
    if (region == NULL && !layout->is_fresh &&
        os_now(CLOCK_MONOTONIC) - layout->read_at > PAUSE_PER_READING * layout->reading_time) {
        read_maps(layout);
        region = layout_peek(layout, address);
    }
    struct binary *recorded = region == NULL ? find_recorded(layout, address) : NULL;
    return recorded != NULL ? add_region(layout, recorded, address) : region;
}

void layout_age(struct layout *layout)
{
    layout->is_fresh = false;
    if (os_now(CLOCK_MONOTONIC) - layout->read_at >
        MAX(SHORTEST_AGE, AGE_PER_READING * layout->reading_time))
        read_maps(layout);
}

static uint32_t add_module(struct layout *layout, const struct ledger_module *module,
                           enum module_kind kind, const char *path)
{
    uint32_t text = contexts_text(layout->ledger, path);
    uint32_t index = ledger_append(layout->ledger, LEDGER_MODULES, 1);
    if (index != 0) {
        struct ledger_module copy;
        memcpy(&copy, module, sizeof copy);
        STORE(&copy.kind, 0);
        copy.path = text;
        struct ledger_module *stored = ledger_record(&layout->ledger->view, LEDGER_MODULES, index);
        memcpy(stored, &copy, sizeof copy);
        RELEASE(&stored->kind, kind);
    }
    return index;
}

/* One frame stands for all of such code. */
static uint32_t named_frame(struct layout *layout, uint32_t *module, const char *name)
{
    if (*module == 0)
        *module = add_module(layout, &(struct ledger_module){.code_start = 1, .code_end = 2},
                             MODULE_REPORTED, name);
    return contexts_frame(layout->ledger, *module, 1);
}

uint32_t layout_own_frame(struct layout *layout)
{
    return named_frame(layout, &layout->own_module, "[profiler]");
}

static uint32_t anonymous_module(struct layout *layout, uint64_t bias)
{
    uint32_t index = map_find(&layout->anonymous, bias);
    if (index != 0)
        return index;
    struct ledger_module module = {.bias = bias, .code_end = (uint64_t)UINT32_MAX + 1};
    index = add_module(layout, &module, MODULE_ANONYMOUS, "");
    return index != 0 ? *map_slot(&layout->anonymous, bias) = index : 0;
}

static bool is_program(const struct layout *layout, uint64_t address)
{
    reader_refresh(layout->host);
    const struct ledger_module *first = reader_record(layout->host, LEDGER_MODULES, 1);
    return first != NULL && holds(first, address);
}

uint32_t layout_frame(struct layout *layout, const struct region *region, uint64_t address,
                      bool is_guess)
{
    struct binary *binary = region->binary;
    if (binary != NULL && strcmp(binary->path, VDSO) == 0)
        return named_frame(layout, &binary->index, VDSO);
    if (binary != NULL && binary->index == 0)
        binary->index =
            add_module(layout, &binary->module,
                       is_program(layout, address) ? MODULE_PROGRAM : MODULE_LIBRARY, binary->path);
    uint64_t bias = binary != NULL ? region->bias : address >> 32 << 32;
    uint32_t module = binary != NULL ? binary->index : anonymous_module(layout, bias);
    return module == 0 ? 0
                       : contexts_frame(layout->ledger, module | (is_guess ? FRAME_GUESS : 0),
                                        MAX((uint32_t)(address - bias), 1U));
}

void layout_init(struct layout *layout, struct ledger *ledger, struct reader *host, pid_t pid)
{
    *layout = (struct layout){.ledger = ledger, .host = host, .pid = pid};
    read_maps(layout);
}

void layout_free(struct layout *layout)
{
    clear_regions(layout);
    free(layout->regions.at);
    for (size_t i = 0; i < layout->binaries.count; i++)
        binary_free(layout->binaries.at[i]);
    free(layout->binaries.at);
    map_free(&layout->anonymous);
}
