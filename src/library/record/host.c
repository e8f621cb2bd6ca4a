#include "library/record/host.h"

#include "library/libc/image.h"

struct gate gate;
struct host host;
_Thread_local struct local local = {.pass = PASS_NEW, .bequest = -1};

void host_next_generation(void)
{
    uint32_t count = atomic_fetch_add(&host.generations, 1);
    RELEASE(&gate.generation, FIRST_GENERATION + count % INT32_MAX);
}

void *host_next_function(const char *name)
{
    return image_function(image_next_defining(name), name);
}
