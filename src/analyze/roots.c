#include "analyze/roots.h"

void roots_apply(struct profile *profile, const char *choice)
{
    (void)profile, (void)choice;
}
