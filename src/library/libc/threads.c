#include "library/libc/threads.h"

#include "library/libc/image.h"
#include "library/libc/symbol_versions.h"
#include "library/libc/thread_stack.h"

void glibc_describe_threads(struct ledger_scan *scan)
{
    static const char get_tls_size[] = "_dl_get_tls_static_info";
    struct link_map *library = glibc_image();
    struct link_map *loader = image_defining(image_of_program(), get_tls_size);
    scan->stack_end = thread_stack_main_top();
    if (library == NULL || loader == NULL)
        return;
    scan->c_library = (uintptr_t)library->l_ld;
    scan->loader = (uintptr_t)loader->l_ld;
    const Elf64_Sym *symbol = image_symbol(library, "_thread_db_sizeof_pthread");
    if (symbol != NULL)
        scan->descriptor_size = *(const uint32_t *)(library->l_addr + symbol->st_value);
    size_t size;
    size_t alignment;
    ((void (*)(size_t *, size_t *))image_function(loader, get_tls_size))(&size, &alignment);
    scan->tls_size = (uint32_t)size - scan->descriptor_size;
}
