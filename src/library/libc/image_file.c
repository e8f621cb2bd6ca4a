#include "library/libc/image_file.h"

#include "common/base/text.h"
#include "common/ledger/module_file.h"

#include <fcntl.h>
#include <sys/auxv.h>

static bool add_link_target(struct text *path, const char *link)
{
    long length = OS_CALL(readlinkat, AT_FDCWD, link, path->start, path->capacity - 1);
    if (length > 0)
        path->start[path->length = (size_t)length] = '\0';
    return length > 0;
}

/* Asks the kernel which file holds the module's code. */
static bool add_mapped_path(struct text *path, const struct ledger_module *module)
{
    uintptr_t start = (module->bias + module->code_start) / OS_PAGE * OS_PAGE;
    uintptr_t end = ROUND_UP(module->bias + module->code_end, OS_PAGE);
    return add_link_target(
        path, TEXT_OF(64, "/proc/self/map_files/", TEXT_HEX(start), "-", TEXT_HEX(end)));
}

/* The first link is cheaper to reach, but is gone once the main thread has ended. */
static bool add_program_path(struct text *path)
{
    return add_link_target(path, "/proc/self/exe") ||
           add_link_target(path, "/proc/thread-self/exe");
}

static void add_path(struct text *path, const struct link_map *map,
                     const struct ledger_module *module)
{
    const char *name = map->l_name;
    if (map == image_of_program()) {
        /* Without AT_BASE, the loader itself was run as the command, and the link would name it. */
        if (getauxval(AT_BASE) != 0 && add_program_path(path))
            return;
        name = (const char *)getauxval(AT_EXECFN);
    }
    /* A relative name is unsafe, as the host may have changed its folder since the load. */
    bool is_vdso = module->bias == getauxval(AT_SYSINFO_EHDR) && module->bias != 0;
    if (name[0] != '/' && !is_vdso && add_mapped_path(path, module))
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

void image_file_describe(const struct link_map *map, struct ledger_module *module,
                         char path[PATH_MAX])
{
    struct text text = text_in(path, PATH_MAX);
    uintptr_t file_start = read_segments(module, map);
    add_path(&text, map, module);
    struct stat file;
    if (module->build_id_size == 0 && file_start != 0 &&
        OS_CALL(newfstatat, AT_FDCWD, path, &file, 0) == 0)
        module->stamp = module_stamp((void *)file_start, &file);
}
