// C++ sites: namespaces, templates, inlining, and each of the twenty operators.
#include "program.h"

#include <new>

namespace shop
{
template <typename Item> struct Basket {
    __attribute__((always_inline)) static Item *make()
    {
        return static_cast<Item *>(keep(new Item[100])); // line of make
    }

    SITE static void fill()
    {
        make(); // line of fill
    }
};
} // namespace shop

static const std::align_val_t WIDE{256};

SITE static void new_kept()
{
    keep(operator new(1));
    keep(operator new[](2));
    keep(operator new(4, std::nothrow));
    keep(operator new[](8, std::nothrow));
    keep(operator new(256, WIDE));
    keep(operator new[](512, WIDE));
    keep(operator new(1024, WIDE, std::nothrow));
    keep(operator new[](2048, WIDE, std::nothrow));
}

SITE static void new_deleted()
{
    operator delete(keep(operator new(100)));
    operator delete[](keep(operator new[](100)));
    operator delete(keep(operator new(100)), 100);
    operator delete[](keep(operator new[](100)), 100);
    operator delete(keep(operator new(100, std::nothrow)), std::nothrow);
    operator delete[](keep(operator new[](100, std::nothrow)), std::nothrow);
    operator delete(keep(operator new(512, WIDE)), WIDE);
    operator delete[](keep(operator new[](512, WIDE)), WIDE);
    operator delete(keep(operator new(512, WIDE)), 512, WIDE);
    operator delete[](keep(operator new[](512, WIDE)), 512, WIDE);
    operator delete(keep(operator new(512, WIDE, std::nothrow)), WIDE, std::nothrow);
    operator delete[](keep(operator new[](512, WIDE, std::nothrow)), WIDE, std::nothrow);
}

int main()
{
    shop::Basket<int>::fill();
    new_kept();
    new_deleted();
}
