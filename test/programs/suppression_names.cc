// Loses blocks whose sizes are powers of two, so that a sum tells which were suppressed.
#include "program.h"

#include <cstdlib>
#include <cstring>
#include <malloc.h>

static void *volatile sink;

namespace shop
{
SITE void open_cart(int size, const char * /*name*/)
{
    sink = malloc(size);
}

template <class T> SITE T *make_row()
{
    sink = malloc(sizeof(T));
    return static_cast<T *>(sink);
}
} // namespace shop

SITE static void lose()
{
    shop::open_cart(4, "");
    shop::make_row<long>();
    sink = strdup(static_cast<char *>(keep(const_cast<char *>("fifteen letters"))));
    sink = calloc(1, 32);
    sink = realloc(keep(malloc(1)), 64);
    sink = memalign(64, 128);
    sink = operator new(256);
    sink = nullptr;
}

SITE static void wipe_stack()
{
    char dead[16384];
    memset(dead, 0, sizeof dead);
    keep(dead);
}

int main()
{
    lose();
    wipe_stack();
}
