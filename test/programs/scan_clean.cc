// Loses nothing, but leaves much to the C and C++ libraries and the loader.
#include "program.h"

#include <dlfcn.h>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace app
{
std::map<int, std::string> *cache;
}

struct Counted {
    ~Counted()
    {
        keep(this);
    }
};

Counted *none;
thread_local std::vector<int> numbers;

SITE static void work()
{
    numbers.resize(100);
    try {
        throw std::runtime_error("caught");
    } catch (const std::exception &error) {
        keep(const_cast<char *>(error.what()));
    }
}

SITE static void fill_cache()
{
    app::cache = new std::map<int, std::string>;
    for (int i = 0; i < 100; i++)
        (*app::cache)[i] = std::string(100, 'x');
}

int main()
{
    std::vector<std::thread> threads(8);
    for (auto &thread : threads)
        thread = std::thread(work);
    void *kept = dlopen("libz.so.1", RTLD_NOW | RTLD_GLOBAL);
    dlclose(dlopen("libdw.so.1", RTLD_NOW));
    dlopen("no such library", RTLD_NOW);
    for (auto &thread : threads)
        thread.join();
    fill_cache();
    none = new Counted[0];
    std::cout << "done\n";
    return kept == nullptr;
}
