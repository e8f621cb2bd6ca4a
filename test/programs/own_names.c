/* Each argument is a call, such as "mi_realloc P 500", whose result is kept. In it, P is a block of
 * 10 bytes from malloc, R the address of such a block's pointer, O the address of a null pointer,
 * H a heap of mimalloc's, S the text "/usr", and W the same in 16 bits. A call that starts with "-"
 * has its result freed with free, and one that starts with "=" must return S. */
#include "program.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef void *any_function(size_t, size_t, size_t, size_t, size_t, size_t);

static void *heap;
static void *volatile kept[1000];
static size_t kept_count;

static any_function *find(const char *name)
{
    return (any_function *)dlsym(RTLD_DEFAULT, name);
}

SITE static void *call(any_function *function, const size_t *at)
{
    return keep(function(at[0], at[1], at[2], at[3], at[4], at[5]));
}

SITE static void *prepare(void)
{
    return keep(malloc(10));
}

static void run(char *words)
{
    static const uint16_t wide[] = {'/', 'u', 's', 'r', 0};
    static void *slot;
    char mark = *words;
    any_function *function = find(strtok(words + (mark == '-' || mark == '='), " "));
    size_t arguments[6] = {0};
    size_t count = 0;
    slot = NULL;
    for (const char *word; (word = strtok(NULL, " ")) != NULL;) {
        if (*word == 'R')
            slot = prepare();
        arguments[count++] = *word == 'P'                   ? (size_t)prepare()
                             : *word == 'R' || *word == 'O' ? (size_t)&slot
                             : *word == 'H'                 ? (size_t)heap
                             : *word == 'S'                 ? (size_t) "/usr"
                             : *word == 'W'                 ? (size_t)wide
                                                            : strtoul(word, NULL, 0);
    }
    void *result = call(function, arguments);
    result = slot != NULL ? slot : result;
    if (mark == '=' && strcmp(result, "/usr") != 0)
        abort();
    if (mark == '-')
        free(result);
    else
        kept[kept_count++] = result;
}

int main(int argc, char **argv)
{
    if (find("mi_heap_new") != NULL)
        heap = find("mi_heap_new")(0, 0, 0, 0, 0, 0);
    for (int i = 1; i < argc; i++)
        run(argv[i]);
}
