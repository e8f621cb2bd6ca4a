/* plugin_reload LIBRARY FOLDER [COUNT]: loads 100 fresh copies of a plugin in turn, and deletes
 * each. With COUNT, each of that many leaks its block, and stays until a line of input has come. */
#include "program.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void wait_for_line(void)
{
    for (char byte; read(STDIN_FILENO, &byte, 1) == 1 && byte != '\n';)
        continue;
}

int main(int argc, char **argv)
{
    static char bytes[1 << 20];
    FILE *original = argc >= 3 ? fopen(argv[1], "r") : NULL;
    if (original == NULL)
        return 2;
    size_t size = fread(bytes, 1, sizeof bytes, original);
    fclose(original);
    char *note = memmem(bytes, size, "\x03\0\0\0GNU", 8);
    int count = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 100;
    for (int i = 0; i < count; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/plugin-%d.so", argv[2], i);
        /* Another build id makes each copy another build. */
        memcpy(note + 8, &i, sizeof i);
        FILE *copy = fopen(path, "w");
        if (copy == NULL)
            return 2;
        fwrite(bytes, 1, size, copy);
        fclose(copy);
        void *plugin = dlopen(path, RTLD_NOW);
        void *block = ((void *(*)(size_t))dlsym(plugin, "plugin_allocate"))(1000);
        if (argc > 3) {
            dprintf(STDOUT_FILENO, "%s\n", path);
            wait_for_line();
        } else {
            free(block);
            usleep(30000);
        }
        dlclose(plugin);
        unlink(path);
    }
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
    wait_for_line();
    return 0;
}
