/* Built as a plugin, and with -DOWN_LZMA as the private liblzma.so.5 that it needs. */
#include <stdlib.h>

int lzma_private(void);
void *plugin_trade(void *block);

#ifdef OWN_LZMA
int lzma_private(void)
{
    return 5000;
}
#else
void *plugin_trade(void *block)
{
    free(block);
    void *volatile mine = malloc((size_t)lzma_private());
    return mine;
}
#endif
