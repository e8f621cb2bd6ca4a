// A C++ library for the puppet, which is plain C, to open.
#include "program.h"

extern "C" SITE void plugin_run()
{
    keep(new char[4321]);
    delete static_cast<long *>(keep(new long));
}
