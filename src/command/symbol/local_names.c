#include "command/symbol/local_names.h"

#include "command/symbol/symbolize.h"

void local_names_add(struct profile *profile, uint32_t mapping_id)
{
    struct mapping *mapping = &profile->mappings.at[mapping_id - 1];
    const char *path = profile_string(profile, mapping->path);
    AUTO(elf_file_close) struct elf_file file = {0};
    if (!elf_file_open(&file, path, NULL))
        return;
    struct ledger_module module = {0};
    elf_file_describe(&file, &module);
    struct identity identity = identity_of_module(&module);
    /* With this, `symbolize` can find the file's debug information later. */
    char build_id[BUILD_ID_TEXT_SIZE];
    mapping->build_id = profile_text(profile, identity_build_id_text(&identity, build_id));
    symbolize_mapping(profile, mapping_id, path, NULL, &identity, &(const char *){NULL});
}
