
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#define BDLSPARSE_INPUTS $raw_size

$names

/* LANES samples that share a mask are computed together, so that each index is read once for them all. */
enum { SAMPLES = $samples, LANES = $lanes, LAYERS = $layers, NETWORK_INPUTS = $inputs, WIDEST = $widest };

$arrays

static void standardise(const float *x, float *inputs) {
    for (size_t i = 0; i < NETWORK_INPUTS; i++) {
        $standardise
    }
}

struct Summary;
static void add_sample(float (*outputs)[LANES], int lane, struct Summary *summary);

static void add_every_sample(const float *x, struct Summary *summary) {
    float inputs[NETWORK_INPUTS], units[2][WIDEST][LANES] = {{{0.0f}}};
    const float *value = values; /* for each unit its biases, then its weights */
    standardise(x, inputs);
    for (size_t group = 0; group < SAMPLES / LANES; group++) {
        const size_t mask = masks[group];
        size_t row = first_rows[mask], place = first_sources[mask];
        for (int layer = 0; layer < LAYERS; layer++) {
            float (*below)[LANES] = units[(layer + 1) % 2], (*own)[LANES] = units[layer % 2];
            for (size_t unit = 0; unit < widths[mask * LAYERS + layer]; unit++) {
                const size_t end = place + counts[row++];
                float sum[LANES];
                for (int lane = 0; lane < LANES; lane++) sum[lane] = value[lane];
                value += LANES;
                if (layer == 0) {
                    for (; place < end; place++, value += LANES) {
                        const float input = inputs[sources[place]];
                        $each_lane_of_input
                    }
                } else {
                    for (; place < end; place++, value += LANES) {
                        const float *input = below[sources[place]];
                        $each_lane_of_unit
                    }
                }
                for (int lane = 0; lane < LANES; lane++)
                    own[unit][lane] = layer < LAYERS - 1 && sum[lane] < 0.0f ? 0.0f : sum[lane];
            }
        }
        for (int lane = 0; lane < LANES; lane++) add_sample(units[(LAYERS - 1) % 2], lane, summary);
    }
}
