// Allocates through wrappers, each from a function of the program's own.
#include "program.h"

#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

extern "C" SITE void *xmalloc(size_t size)
{
    return keep(malloc(size));
}

SITE static void *pool_get(size_t size)
{
    return keep(xmalloc(size));
}

SITE static void by_pool()
{
    pool_get(900000);
}

namespace
{
struct Local {
    char bytes[100];
};
} // namespace

SITE static void by_vector()
{
    static std::vector<Local> locals;
    locals.resize(8000); // line of by_vector
    keep(locals.data());
}

template <typename Key> struct Holder {
    SITE static void by_string()
    {
        static std::string text;
        text.reserve(700000);
    }
};

SITE static void by_strdup()
{
    static char text[600000];
    keep(strdup(static_cast<char *>(memset(text, 'x', sizeof text - 1))));
}

int main()
{
    by_pool();
    by_vector();
    Holder<std::map<int, std::string>>::by_string();
    by_strdup();
    _Exit(0);
}
