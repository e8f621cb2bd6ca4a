#include "command/util/memory.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void *require(void *memory)
{
    if (memory == NULL) {
        fputs("heapledger: out of memory\n", stderr);
        _exit(2);
    }
    return memory;
}

void *memory_new(size_t count, size_t size)
{
    return require(calloc(MAX(count, (size_t)1), size));
}

char *memory_copy_string(const char *string)
{
    return require(strdup(string));
}

char *memory_format_list(const char *format, va_list arguments)
{
    char *text;
    return require(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *memory_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_format_list(format, arguments);
    va_end(arguments);
    return text;
}

void *memory_grow(void *array, size_t *capacity, size_t needed, size_t size)
{
    *capacity = MAX(MAX(needed, 2 * *capacity), (size_t)8);
    return require(reallocarray(array, *capacity, size));
}

void memory_free_pointer(void *pointer)
{
    void *block;
    memcpy(&block, pointer, sizeof block);
    free(block);
}
