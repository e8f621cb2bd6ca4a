#include "library/libc/rebind.h"

#include "common/base/os.h"

#include <sys/mman.h>

static int protection_at(const struct link_map *map, uintptr_t address)
{
    size_t count;
    const Elf64_Phdr *segments = image_segments(map, &count);
    int protection = PROT_NONE;
    for (size_t i = 0; i < count; i++) {
        const Elf64_Phdr *segment = &segments[i];
        uintptr_t start = map->l_addr + segment->p_vaddr;
        uintptr_t end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_RELRO && address >= start - start % OS_PAGE &&
            address < end - end % OS_PAGE)
            return PROT_READ;
        if (segment->p_type == PT_LOAD && address >= start && address < end)
            protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                         (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

bool rebind_word(const struct link_map *map, void *word, uintptr_t value)
{
    uintptr_t page = (uintptr_t)word - (uintptr_t)word % OS_PAGE;
    size_t size = (uintptr_t)word + sizeof value - page;
    int protection = protection_at(map, (uintptr_t)word);
    bool read_only = !(protection & PROT_WRITE);
    if (protection == PROT_NONE ||
        (read_only && OS_CALL(mprotect, page, size, protection | PROT_WRITE) < 0))
        return false;
    memcpy(word, &value, sizeof value);
    if (read_only)
        OS_CALL(mprotect, page, size, protection);
    return true;
}

static bool rebind_relocations(const struct link_map *map, const Elf64_Rela *relocations,
                               size_t first, size_t size, rebind_chooser *choose, void *argument)
{
    const Elf64_Sym *symbols = image_tag_address(map, DT_SYMTAB);
    const char *strings = image_tag_address(map, DT_STRTAB);
    bool all = true;
    for (size_t i = first; relocations != NULL && i < size / sizeof *relocations; i++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        unsigned type = ELF64_ST_TYPE(symbol->st_info);
        if (symbol == symbols || (type != STT_FUNC && type != STT_NOTYPE))
            continue;
        void *slot = (void *)(map->l_addr + relocations[i].r_offset);
        void *current;
        memcpy(&current, slot, sizeof current);
        void *wanted = choose(strings + symbol->st_name, current, argument);
        if (wanted != current)
            all &= rebind_word(map, slot, (uintptr_t)wanted);
    }
    return all;
}

bool rebind_references(const struct link_map *map, rebind_chooser *choose, void *argument)
{
    bool data =
        rebind_relocations(map, image_tag_address(map, DT_RELA), image_tag(map, DT_RELACOUNT),
                           image_tag(map, DT_RELASZ), choose, argument);
    bool calls = rebind_relocations(map, image_tag_address(map, DT_JMPREL), 0,
                                    image_tag(map, DT_PLTRELSZ), choose, argument);
    return data && calls;
}

bool rebind_definition(const struct link_map *map, Elf64_Sym *symbol, void *function)
{
    return rebind_word(map, &symbol->st_value, (uintptr_t)function - map->l_addr);
}

bool rebind_versions(const struct link_map *map, Elf64_Sym *symbol, void *function)
{
    /* The symbols of one hash chain lie side by side, and the strings follow the last symbol. */
    enum { MAX_CHAIN = 32 };
    Elf64_Sym *first = image_tag_address(map, DT_SYMTAB);
    const Elf64_Sym *strings = image_tag_address(map, DT_STRTAB);
    const Elf64_Sym original = *symbol;
    const Elf64_Sym *end = strings > symbol ? MIN(symbol + MAX_CHAIN, strings) : symbol + 1;
    bool all = true;
    for (Elf64_Sym *at = symbol - MIN(symbol - first, (ptrdiff_t)MAX_CHAIN); at + 1 <= end; at++)
        if (at->st_name == original.st_name && at->st_value == original.st_value)
            all &= rebind_definition(map, at, function);
    return all;
}
