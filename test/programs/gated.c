/* Does what each of its arguments says, with figures that are known. */
#include "program.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static void *volatile kept;

SITE static void *make_child(void)
{
    return keep(malloc(300));
}

SITE static void lose_parent(void *child)
{
    void *volatile *parent = malloc(200);
    *parent = child;
}

SITE static void lose_one(void)
{
    keep(malloc(1000));
}

SITE static void swell(void)
{
    free(keep(malloc(5000000)));
}

SITE static void churn(void)
{
    for (int i = 0; i < 10000; i++)
        free(keep(malloc(8)));
}

SITE static void wipe_stack(void)
{
    char room[8192];
    memset(keep(room), 0, sizeof room);
    keep(room);
}

int main(int argc, char **argv)
{
    kept = malloc(77);
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "lose") == 0)
            lose_one();
        if (strcmp(argv[i], "family") == 0)
            lose_parent(make_child());
        if (strcmp(argv[i], "swell") == 0)
            swell();
        if (strcmp(argv[i], "churn") == 0)
            churn();
        if (strcmp(argv[i], "die") == 0)
            raise(SIGKILL);
        if (strcmp(argv[i], "fail") == 0)
            return 3;
    }
    wipe_stack();
    return 0;
}
