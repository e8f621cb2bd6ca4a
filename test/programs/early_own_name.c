/* A library whose constructor loses 700 bytes from mi_malloc, before anything has called malloc. */
#include "program.h"

#include <stddef.h>

void *mi_malloc(size_t size);

__attribute__((constructor)) SITE static void lose_early(void)
{
    keep(mi_malloc(700));
}
