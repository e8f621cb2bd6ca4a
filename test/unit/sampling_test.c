/* The integer arithmetic against libm, and the estimates against the theory. */
#include "common/base/sampling.h"
#include "unit.h"

#include <math.h>

#define PERIOD (512 * KIB)

static double chance(uint64_t size, uint64_t period)
{
    return -expm1(-(double)(size + 1) / (double)period);
}

static void assert_near(double value, double expected, double tolerance)
{
    if (fabs(value - expected) > tolerance)
        fail_msg("%.9g is not within %.9g of %.9g", value, tolerance, expected);
}

TEST(a_weight_is_one_over_the_chance_of_a_sample)
{
    static const uint64_t periods[] = {1, 100, PERIOD, GIB};
    for (size_t i = 0; i < COUNT_OF(periods); i++) {
        for (uint64_t size = 0; size < KIB * GIB; size += size / 3 + 1) {
            double weight = (double)sampling_weight(size, periods[i]) / WEIGHT_ONE;
            assert_near(weight * chance(size, periods[i]), 1, 1e-5);
        }
    }
}

TEST(gaps_are_exponential)
{
    enum { DRAWS = 200000, BINS = 20 };
    double counts[BINS] = {0};
    double sum = 0;
    uint64_t seed = 1;
    for (int i = 0; i < DRAWS; i++) {
        uint64_t gap = sampling_gap(&seed, PERIOD);
        counts[(int)(chance(gap, PERIOD) * BINS)]++;
        sum += (double)gap;
    }
    double chi_square = 0;
    for (int bin = 0; bin < BINS; bin++)
        chi_square += pow(counts[bin] - (double)DRAWS / BINS, 2) / ((double)DRAWS / BINS);
    assert_true(chi_square < 43.8); /* the 99.9% point for 19 degrees of freedom */
    assert_near(sum / DRAWS, PERIOD, 3.3 * PERIOD / sqrt(DRAWS));
}

/* Allocates `sizes` in turn, `rounds` times, and estimates the bytes of the first size. */
static double estimate(const uint64_t sizes[2], int rounds, uint64_t seed)
{
    uint64_t state = hash_word(seed);
    uint64_t countdown = sampling_gap(&state, PERIOD);
    uint64_t space = 0;
    for (int i = 0; i < 2 * rounds; i++) {
        uint64_t size = sizes[i % 2];
        if (size < countdown) {
            countdown -= size + 1;
            continue;
        }
        countdown = sampling_gap(&state, PERIOD);
        space += i % 2 == 0 ? sampling_space(size, sampling_weight(size, PERIOD)) : 0;
    }
    return (double)space;
}

TEST(the_error_of_an_estimate_is_that_of_the_theory)
{
    enum { SEEDS = 1000 };
    static const struct {
        uint64_t sizes[2];
        int rounds;
    } cases[] = {
        {{100, 100}, 30000},
        {{PERIOD, 8}, 100},
        {{3 * PERIOD, PERIOD}, 100},
        {{50000, 100 * MIB}, 200},
        {{PERIOD / 4 - 1, 3 * PERIOD / 4 - 1}, 200}, /* repeats with the period */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        double size = (double)cases[i].sizes[0];
        double truth = size * cases[i].rounds;
        double deviation = sqrt(truth * size * (1 / chance(cases[i].sizes[0], PERIOD) - 1));
        double sum = 0;
        double squares = 0;
        for (uint64_t seed = 0; seed < SEEDS; seed++) {
            double error = (estimate(cases[i].sizes, cases[i].rounds, seed) - truth) / deviation;
            sum += error;
            squares += error * error;
        }
        assert_near(sum / SEEDS, 0, 3.3 / sqrt(SEEDS));
        assert_near(sqrt(squares / SEEDS), 1, 0.08);
    }
}
