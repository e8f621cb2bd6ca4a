// Each new fails at first, and succeeds after the new-handler has lifted a limit.
#include "program.h"

#include <cstdlib>
#include <new>
#include <sys/resource.h>

static const size_t SIZE = 256 << 20;
static rlimit original;
static int handler_calls;

static void lift_limit()
{
    handler_calls++;
    setrlimit(RLIMIT_AS, &original);
}

static void set_limit()
{
    rlimit low = {1, original.rlim_max};
    setrlimit(RLIMIT_AS, &low);
}

SITE static void second_try()
{
    set_limit();
    keep(operator new(SIZE));
    set_limit();
    keep(operator new (4 * SIZE, std::align_val_t{4096}, std::nothrow));
}

int main()
{
    getrlimit(RLIMIT_AS, &original);
    std::set_new_handler(lift_limit);
    second_try();
    return handler_calls == 2 ? 0 : 1;
}
