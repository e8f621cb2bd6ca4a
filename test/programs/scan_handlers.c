/* A library that registers HANDLERS exit handlers before heapledger registers its own. */
#include <stdlib.h>

static void do_nothing(void)
{
}

__attribute__((constructor)) static void register_handlers(void)
{
    const char *count = getenv("HANDLERS");
    for (long left = count != NULL ? strtol(count, NULL, 10) : 0; left > 0; left--)
        atexit(do_nothing);
}
