/* Loads the plugin that it is given and deletes it at once, as JNI loaders do. */
#include <dlfcn.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    void *plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (plugin == NULL || unlink(argv[1]) != 0)
        return 1;
    ((void (*)(void))dlsym(plugin, "plugin_run"))();
    return 0;
}
