/* The pins of children that pass the dumper without joining their family. */
#include "command/fork/family.h"
#include "unit.h"

static time_t seconds = 1;

static int read_clock(clockid_t clock, struct timespec *now)
{
    (void)clock;
    *now = (struct timespec){.tv_sec = seconds};
    return 0;
}

static uint32_t holders_of(struct fixture *fixture, struct pin pin)
{
    uint32_t holders = 0;
    reader_refresh(&fixture->reader);
    reader_pin_at(&fixture->reader, pin.slot, &holders);
    return holders;
}

static void pass_over(const struct ledger_header *parent, struct pin pin, uint32_t serial)
{
    family_pass_over(&(struct ledger_lineage){
        .parent_key = parent->key, .pin_slot = pin.slot, .pin_epoch = pin.epoch, .serial = serial});
}

TEST(a_pin_that_brief_children_keep_sharing_is_not_taken_for_abandoned)
{
    enum { CHILDREN = 100 };
    os_use_clock(read_clock);
    struct fixture *fixture = fixture_open(GIB);
    struct ledger_header *header = fixture->ledger.view.header;
    header->key = 1;
    header->lineage.has_forked = true;
    struct family_member *parent = family_join(&fixture->reader);
    struct cell_cache cache = {0};
    struct pin first = blocks_pin(&fixture->blocks, &cache);
    struct pin pin = first;
    for (uint32_t serial = 1; serial <= CHILDREN; serial++, seconds++) {
        family_tend();
        assert_int_equal(holders_of(fixture, pin), 1);
        pass_over(header, pin, serial);
        assert_int_equal(holders_of(fixture, pin), 0);
        pin = blocks_pin(&fixture->blocks, &cache);
        assert_int_equal(pin.epoch, first.epoch);
    }
    /* An older child that comes late does not make the dumper seem behind. */
    pass_over(header, pin, 1);
    assert_int_equal(LOAD(&header->lineage.last_received), CHILDREN);
    assert_false(family_leave(parent, NULL, false));
    fixture_close(fixture);
    os_use_clock(NULL);
}
