/* The plugin of plugin_reload.c. */
#include "program.h"

#include <stdlib.h>

void *plugin_allocate(size_t size);

SITE void *plugin_allocate(size_t size)
{
    return keep(malloc(size)); /* line of plugin_allocate */
}
