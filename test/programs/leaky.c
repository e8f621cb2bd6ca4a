/* The demo: a server that forgets to free the session of every request that fails. */
#include "program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

SITE static char *open_session(void)
{
    return keep(calloc(1, 4096));
}

SITE static void handle_request(int number)
{
    char *session = open_session();
    char *reply = keep(strdup("hello"));
    free(reply);
    if (number % 10 == 0)
        return; /* the leak */
    free(session);
}

SITE static void load_settings(void)
{
    keep(malloc(500000));
}

int main(void)
{
    load_settings();
    for (int number = 0; number < 10000; number++)
        handle_request(number);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}
