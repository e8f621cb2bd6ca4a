/* Holds as many blocks of 100 bytes as its argument says, and then frees them all. */
#include "program.h"

#include <stdlib.h>

int main(int argc, char **argv)
{
    void **newest = NULL;
    for (long left = strtol(argv[argc - 1], NULL, 10); left > 0; left--) {
        void **block = keep(malloc(100));
        *block = newest;
        newest = block;
    }
    while (newest != NULL) {
        void **block = newest;
        newest = *block;
        free(block);
    }
    return 0;
}
