// Allocates through the standard containers. Nothing is freed.
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace
{
// Functions on a local type have only the last part of their names in DWARF.
struct Local {
    long value;
};
} // namespace

class Owner
{
  public:
    __attribute__((noinline)) Owner() : bytes(new char[777])
    {
    }

  private:
    char *volatile bytes;
};

void *volatile kept;

template <typename T> static T &make()
{
    T *made = new T;
    kept = made;
    return *made;
}

__attribute__((noinline)) void fill_vector()
{
    auto &numbers = make<std::vector<int>>();
    auto &locals = make<std::vector<Local>>();
    for (int i = 0; i < 1000; i++) {
        numbers.push_back(i);
        locals.push_back({i});
    }
}

__attribute__((noinline)) void fill_map()
{
    auto &texts = make<std::map<int, std::string>>();
    auto &calls = make<std::map<int, std::function<void(int)>>>();
    for (int i = 0; i < 100; i++) {
        texts[i] = std::string(100, 'x');
        calls[i] = nullptr;
    }
}

__attribute__((noinline)) void fill_hash()
{
    auto &shared = make<std::unordered_map<int, std::shared_ptr<Local>>>();
    for (int i = 0; i < 100; i++)
        shared[i] = std::make_shared<Local>();
}

int main()
{
    fill_vector();
    fill_map();
    fill_hash();
    make<std::vector<Owner>>().resize(20);
}
