/* Leaks whose callers must be told apart. With no argument, two leaks go through one helper. With a
 * number of steps, one site grows under two callers, one is partly held, and one leaks mappings. */
#include "program.h"
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_STEPS = 10000 };

static void *volatile held[MAX_STEPS];

SITE static void make_record(size_t size)
{
    keep(calloc(1, size));
}

SITE static void load_config(void)
{
    make_record(64);
}

SITE static void handle_request(size_t size)
{
    make_record(size);
}

SITE static void on_login(void)
{
    handle_request(40);
}

/* More in all than on_login, but less from each call. */
SITE static void on_upload(void)
{
    handle_request(30);
    handle_request(30);
    handle_request(30);
    handle_request(30);
}

SITE static void *partly_held(size_t size)
{
    return keep(calloc(1, size));
}

SITE static void map_buffer(void)
{
    keep(mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

SITE static void wipe_stack(void)
{
    char area[16384];
    keep(memset(keep(area), 0, sizeof area));
}

int main(int argc, char **argv)
{
    long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    if (steps == 0) {
        load_config();
        on_login();
        on_upload();
    }
    for (long i = 0; i < steps && i < MAX_STEPS; i++) {
        on_login();
        on_upload();
        held[i] = partly_held(100);
        partly_held(200);
        map_buffer();
        usleep(2000);
    }
    wipe_stack();
    return 0;
}
