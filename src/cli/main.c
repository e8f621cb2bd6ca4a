/* The heapledger command: picks a subcommand. */
#include "base/options.h"
#include "config.h"
#include "dumper/dumper.h"

#include <stdio.h>
#include <string.h>

static void print_help(FILE *output)
{
    fputs(
        "Usage: heapledger version\n"
        "\n"
        "heapledger is a heap profiler. Preload its library into a program, and read the profiles\n"
        "with pprof. The library starts this command by itself to write them.\n"
        "\n"
        "  LD_PRELOAD=/usr/local/lib/libheapledger.so ./server &\n"
        "  sleep 5; kill -USR2 $!\n"
        "  go tool pprof -top heap.server.*.0001.pb.gz\n"
        "\n"
        "Variables:\n",
        output);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        const struct option_spec *spec = &OPTION_SPECS[i];
        char name[64];
        struct text variable = TEXT_IN(name);
        options_add_variable_name(&variable, spec);
        fprintf(output, "  %s=%s (default %s)\n      %s\n", name, spec->placeholder,
                spec->default_value, spec->help);
    }
}

static bool is_either(const char *word, const char *first, const char *second)
{
    return strcmp(word, first) == 0 || strcmp(word, second) == 0;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "dumper") == 0)
        return dumper_main(argv[2]);
    if (argc < 2) {
        print_help(stderr);
        return 2;
    }
    if (is_either(argv[argc - 1], "--help", "-h") || strcmp(argv[1], "help") == 0) {
        print_help(stdout);
        return 0;
    }
    if (is_either(argv[1], "version", "--version")) {
        puts(PACKAGE_STRING);
        return 0;
    }
    char buffer[256];
    struct text word = TEXT_IN(buffer);
    text_add_escaped(&word, argv[1], strlen(argv[1]));
    fprintf(stderr, "heapledger: there is no command '%s'; see heapledger --help\n", buffer);
    return 2;
}
