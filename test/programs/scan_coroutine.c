/* Exits from a coroutine whose stack is where its argument says. Each stack holds a block, and one
 * block of 100 bytes is lost, with its address left far down the first stack. */
#include "program.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK = 256 * 1024 };

SITE static void lose(void)
{
    void *volatile deep[4096];
    deep[0] = calloc(1, 100);
    (void)deep;
}

SITE static void finish(void)
{
    void *volatile held = calloc(1, 2000);
    exit(held == NULL);
}

SITE static void switch_to(void *stack)
{
    ucontext_t from = {0};
    ucontext_t to = {0};
    void *volatile held = calloc(1, 30000);
    getcontext(&to);
    to.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK};
    makecontext(&to, finish, 0);
    swapcontext(&from, &to);
    free(held);
}

int main(int count, char **arguments)
{
    char array[STACK];
    memset(keep(array), 0, sizeof array);
    const char *place = arguments[count - 1];
    if (strcmp(place, "array") == 0) {
        lose();
        switch_to(array);
    } else if (strcmp(place, "heap") == 0) {
        switch_to(calloc(1, STACK));
    } else {
        switch_to(mmap(NULL, STACK, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0));
    }
    abort();
}
