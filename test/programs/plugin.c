/* A library for the puppet to open. */
#include "program.h"

#include <stdlib.h>

void plugin_run(void);

SITE static void plugin_allocate(void)
{
    keep(malloc(4321)); /* line of plugin_allocate */
}

SITE void plugin_run(void)
{
    plugin_allocate();
}
