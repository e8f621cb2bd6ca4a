/* Makes an assertion that is false. If it survives that, it says how often it was evaluated. */
#include "common/base/assert.h"

#include <stdio.h>

int main(void)
{
    int evaluations = 0;
    ASSERT(++evaluations == 0);
    printf("%d evaluations\n", evaluations);
    return 0;
}
