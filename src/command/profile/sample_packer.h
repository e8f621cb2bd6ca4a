/* Turns batches of samples into packed ones while their profile is still being made. A spare thread
 * does the work, if there is one. */
#pragma once

#include "command/profile/profile.h"

/* The profile must have all its types and mappings. */
struct sample_packer *sample_packer_begin(struct profile *profile);

/* Takes all the samples and stacks out of the profile. Nothing else may refer to those stacks. */
void sample_packer_take(struct sample_packer *packer);

/* Gives the profile its packed samples, and frees the packer. */
void sample_packer_end(struct sample_packer *packer);
