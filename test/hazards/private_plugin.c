/* Opens a plugin with RTLD_DEEPBIND by a relative path, and leaves that folder. The plugin must get
 * its own liblzma. It frees the 100 bytes of give_away, and keeps 5000 in plugin_trade. */
#include "hazard.h"
#include <dlfcn.h>
#include <libgen.h>

NOIPA static void *give_away(void)
{
    return opaque(malloc(100));
}

int main(int argc, char **argv)
{
    (void)argc;
    CHECK(chdir(dirname(argv[0])) == 0);
    void *plugin = dlopen("./libprivate_plugin.so", RTLD_NOW | RTLD_DEEPBIND);
    CHECK(plugin != NULL && chdir("/") == 0);
    CHECK(((void *(*)(void *))dlsym(plugin, "plugin_trade"))(give_away()) != NULL);
    hazard_marker();
    return hazard_ok();
}
