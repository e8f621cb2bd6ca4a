/* Refers to no function of the loader, but has glibc load the converter for the character set LATE.
 * With -DCONVERTER it is that converter, which opens $PLUGIN with RTLD_DEEPBIND and runs it. */
#include <dlfcn.h>
#include <gconv.h>
#include <iconv.h>
#include <stdlib.h>

#ifdef CONVERTER
/* glibc demands this function, and nothing calls it. */
void gconv(void);

void gconv(void)
{
    abort();
}

/* Without this, glibc would size its buffers by fields that nobody has set. */
int gconv_init(void);

int gconv_init(void)
{
    return __GCONV_NOCONV;
}

__attribute__((constructor)) static void run_plugin(void)
{
    void *plugin = dlopen(getenv("PLUGIN"), RTLD_NOW | RTLD_DEEPBIND);
    ((void (*)(void))dlsym(plugin, "plugin_run"))();
}
#else
int main(void)
{
    return iconv_open("UTF-8", "LATE") != (iconv_t)-1;
}
#endif
