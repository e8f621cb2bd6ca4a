/* A library whose constructor, which runs before heapledger's, calls the API before anything has
 * been allocated. It then opens the plugin that PLUGIN names with RTLD_DEEPBIND, and runs it. */
#include <dlfcn.h>
#include <heapledger.h>
#include <stdlib.h>

__attribute__((constructor)) static void run_plugin(void)
{
    if (!heapledger_present())
        return;
    void *plugin = dlopen(getenv("PLUGIN"), RTLD_NOW | RTLD_DEEPBIND);
    ((void (*)(void))dlsym(plugin, "plugin_run"))();
}
