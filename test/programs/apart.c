/* apart deep|namespace|base LIBRARY: opens apart_plugin.c in that way, runs it and closes it unless
 * it is deep. apart overflow: writes one byte past a block. */
#include "program.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    free(keep(malloc(1)));
    if (argc == 2) {
        char *block = keep(malloc(10));
        block[10] ^= 0x55;
        free(keep(block));
        return 0;
    }
    int deep = strcmp(argv[1], "deep") == 0;
    Lmid_t namespace = strcmp(argv[1], "base") == 0 ? LM_ID_BASE : LM_ID_NEWLM;
    void *plugin =
        deep ? dlopen(argv[2], RTLD_NOW | RTLD_DEEPBIND) : dlmopen(namespace, argv[2], RTLD_NOW);
    if (plugin == NULL)
        return 1;
    ((void (*)(void))dlsym(plugin, "plugin_run"))();
    return deep ? 0 : dlclose(plugin);
}
