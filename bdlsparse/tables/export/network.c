
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define ${P}_INPUTS $raw_size

$names

/* Samples that share a mask are computed in lanes, so that each index is read once for them all. */
enum { ${P}_SAMPLES = $samples, ${P}_LANES = $lanes, ${P}_LAYERS = $layers, ${P}_WIDEST = $widest };
enum { ${P}_STANDARDISED = $standardised, ${P}_NETWORK_INPUTS = $inputs };

$arrays

$standardising
static void ${p}_network_inputs(const float *x, size_t turn, float *inputs) {
    $features
}

struct ${p}_Summary;
static void ${p}_add_sample(float (*outputs)[${P}_LANES], int lane, size_t sample, struct ${p}_Summary *summary);

/* Add the samples whose turn it is. */
static void ${p}_take_turn(const float *x, size_t turn, size_t turns, struct ${p}_Summary *summary) {
    float inputs[${P}_NETWORK_INPUTS], units[2][${P}_WIDEST][${P}_LANES] = {{{0.0f}}};
    const float *value = ${p}_values; /* for each unit its biases, then its weights */
    ${p}_network_inputs(x, turn, inputs);
    for (size_t group = 0; group < ${P}_SAMPLES / ${P}_LANES; group++) {
        const size_t mask = ${p}_masks[group];
        size_t row = ${p}_first_rows[mask], place = ${p}_first_sources[mask];
        for (int layer = 0; layer < ${P}_LAYERS; layer++) {
            float (*below)[${P}_LANES] = units[(layer + 1) % 2], (*own)[${P}_LANES] = units[layer % 2];
            for (size_t unit = 0; unit < ${p}_widths[mask * ${P}_LAYERS + layer]; unit++) {
                const size_t end = place + ${p}_counts[row++];
                float sum[${P}_LANES];
                for (int lane = 0; lane < ${P}_LANES; lane++) sum[lane] = value[lane];
                value += ${P}_LANES;
                if (layer == 0) {
                    for (; place < end; place++, value += ${P}_LANES) {
                        const float input = inputs[${p}_sources[place]];
                        $each_lane_of_input
                    }
                } else {
                    for (; place < end; place++, value += ${P}_LANES) {
                        const float *input = below[${p}_sources[place]];
                        $each_lane_of_unit
                    }
                }
                for (int lane = 0; lane < ${P}_LANES; lane++)
                    own[unit][lane] = layer < ${P}_LAYERS - 1 && sum[lane] < 0.0f ? 0.0f : sum[lane];
            }
        }
        for (int lane = 0; lane < ${P}_LANES; lane++) {
            const size_t sample = group * ${P}_LANES + (size_t)lane;
            if (sample % turns == turn) ${p}_add_sample(units[(${P}_LAYERS - 1) % 2], lane, sample, summary);
        }
    }
}

static void ${p}_add_every_sample(const float *x, struct ${p}_Summary *summary) {
    const size_t turns = ${p}_turns(x);
    for (size_t turn = 0; turn < turns; turn++) ${p}_take_turn(x, turn, turns, summary);
}
