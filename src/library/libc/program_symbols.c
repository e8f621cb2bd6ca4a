#include "library/libc/program_symbols.h"

#include "common/base/os.h"
#include "library/libc/image.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct mapped_file {
    const char *bytes;
    uint64_t size;
};

/* NULL if the file has no such part. */
static const void *part_of(struct mapped_file file, uint64_t offset, uint64_t size)
{
    return offset <= file.size && size <= file.size - offset ? file.bytes + offset : NULL;
}

static uint64_t find_in_table(struct mapped_file file, const Elf64_Shdr *table,
                              const Elf64_Shdr *strings, const char *name)
{
    const Elf64_Sym *symbols = part_of(file, table->sh_offset, table->sh_size);
    const char *names = part_of(file, strings->sh_offset, strings->sh_size);
    size_t size = strlen(name) + 1;
    for (size_t i = 0; symbols != NULL && names != NULL && i < table->sh_size / sizeof *symbols;
         i++) {
        const Elf64_Sym *symbol = &symbols[i];
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF &&
            symbol->st_name + size <= strings->sh_size &&
            memcmp(names + symbol->st_name, name, size) == 0)
            return symbol->st_value;
    }
    return 0;
}

static uint64_t find_in_file(struct mapped_file file, const char *name)
{
    const Elf64_Ehdr *header = part_of(file, 0, sizeof *header);
    if (header == NULL)
        return 0;
    /* The file is another if a loader or an emulator was run, with the program as its argument. */
    size_t count;
    const Elf64_Phdr *loaded = image_segments(image_of_program(), &count);
    const void *segments = part_of(file, header->e_phoff, count * sizeof *loaded);
    if (loaded == NULL || segments == NULL || memcmp(loaded, segments, count * sizeof *loaded) != 0)
        return 0;
    const Elf64_Shdr *sections = part_of(file, header->e_shoff, header->e_shnum * sizeof *sections);
    for (size_t i = 0; sections != NULL && i < header->e_shnum; i++)
        if (sections[i].sh_type == SHT_SYMTAB && sections[i].sh_link < header->e_shnum)
            return find_in_table(file, &sections[i], &sections[sections[i].sh_link], name);
    return 0;
}

void *program_symbols_function(const char *name)
{
    /* /proc/self has no link to the file once the main thread has ended. */
    long fd = OS_CALL(openat, AT_FDCWD, "/proc/thread-self/exe", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    long size = OS_CALL(lseek, fd, 0, SEEK_END);
    long start = size > 0 ? OS_CALL(mmap, 0, size, PROT_READ, MAP_PRIVATE, fd, 0) : -1;
    OS_CALL(close, fd);
    if (start < 0)
        return NULL;
    uint64_t value = find_in_file((struct mapped_file){(const char *)start, (uint64_t)size}, name);
    OS_CALL(munmap, start, size);
    return value != 0 ? (void *)(image_bias(image_of_program()) + value) : NULL;
}
