/* Allocation for the command, on any thread. Running out of it ends the process with a message. */
#pragma once

#include "common/base/compiler.h"

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

/* Zeroed. */
void *memory_new(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
#define NEW(type, count) ((type *)memory_new(count, sizeof(type)))

char *memory_copy_string(const char *string) __attribute__((returns_nonnull));
char *memory_format(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
char *memory_format_list(const char *format, va_list arguments)
    __attribute__((format(printf, 1, 0), returns_nonnull));

/* Calls `release` with a local's address when it goes out of scope:
 * AUTO(map_free) struct map seen = {0}; */
#define AUTO(release) __attribute__((cleanup(release)))

/* Frees a local pointer when it goes out of scope: AUTO_FREE char *path = memory_format(...); */
#define AUTO_FREE AUTO(memory_free_pointer)
void memory_free_pointer(void *pointer);

/* A growing array. Zeroed memory is an empty one; free `at` when done, or mark a local one
 * AUTO_FREE, which works because `at` comes first. */
#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *at; /* NOLINT(bugprone-macro-parentheses) */                                         \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

typedef VECTOR(uint8_t) byte_list;

void *memory_grow(void *array, size_t *capacity, size_t needed, size_t size)
    __attribute__((returns_nonnull));

#define VECTOR_ITEM_SIZE(vector) sizeof((vector)->at[0]) /* NOLINT(bugprone-sizeof-expression) */

#define VECTOR_RESERVE(vector, more)                                                               \
    (UNLIKELY((vector)->count + (more) > (vector)->capacity)                                       \
         ? (void)((vector)->at = memory_grow((vector)->at, &(vector)->capacity,                    \
                                             (vector)->count + (more), VECTOR_ITEM_SIZE(vector)))  \
         : (void)0)

/* Adds elements that are not initialized, and gives a pointer to the first. */
#define VECTOR_EXTEND(vector, more)                                                                \
    (VECTOR_RESERVE(vector, more), &(vector)->at[((vector)->count += (more)) - (more)])
#define VECTOR_ADD(vector) VECTOR_EXTEND(vector, 1)

/* Points `item` at each element in turn. The loop's body must not add to the vector. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define VECTOR_FOR_EACH(item, vector)                                                              \
    for (__typeof__(&*(vector)->at) item = (vector)->at;                                           \
         (vector)->count != 0 && item != (vector)->at + (vector)->count; item++)
// NOLINTEND(bugprone-macro-parentheses)

/* qsort must not get the null pointer of an empty vector. */
#define VECTOR_SORT(vector, compare)                                                               \
    ((vector)->count > 1 ? qsort((vector)->at, (vector)->count, VECTOR_ITEM_SIZE(vector), compare) \
                         : (void)0)

/* -1, 0 or 1, for qsort. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
