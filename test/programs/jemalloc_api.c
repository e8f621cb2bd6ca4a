/* Uses jemalloc's extended functions: by name, and where they are looked up at run time. */
#include "program.h"

#include <dlfcn.h>
#include <jemalloc/jemalloc.h>
#include <stdint.h>
#include <stdlib.h>

#pragma weak mallocx
#pragma weak rallocx
#pragma weak xallocx
#pragma weak dallocx
#pragma weak sdallocx

SITE static void made(void)
{
    keep(mallocx(100, 0));
    keep(mallocx(4096, MALLOCX_ALIGN(4096) | MALLOCX_ZERO));
}

SITE static void freed(void)
{
    dallocx(keep(mallocx(10, 0)), 0);
    sdallocx(keep(mallocx(20, 0)), 20, 0);
    free(keep(mallocx(30, 0)));
    dallocx(keep(malloc(40)), 0);
}

SITE static void moved(void)
{
    void *block = keep(rallocx(keep(mallocx(10, 0)), 100000, 0));
    if (keep(rallocx(block, PTRDIFF_MAX, 0)) != NULL)
        abort();
}

/* 100 and 110 bytes are in one size class. */
SITE static void resized(void)
{
    void *block = keep(mallocx(100, 0));
    if (xallocx(block, 110, 0, 0) != 112 || xallocx(block, 5000, 0, 0) != 112)
        abort();
}

SITE static void looked_up(void)
{
    keep(((void *(*)(size_t, int))dlsym(RTLD_DEFAULT, "mallocx"))(777, 0));
}

int main(void)
{
    made();
    freed();
    moved();
    resized();
    looked_up();
    return 0;
}
