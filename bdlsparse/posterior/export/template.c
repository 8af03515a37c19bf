/* A posterior of $samples ReLU networks, written by bdlsparse. It is C99, and needs only libm.
 * Its numbers take $flash bytes of flash, and a call about $stack bytes of stack. It has no other state.
 *
 * x      BDLSPARSE_INPUTS values: $meaning
 * probs  receives the BDLSPARSE_CLASSES mean probabilities.
 * nats   receives three entropies: the total, aleatoric and epistemic uncertainty.
 */
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#define BDLSPARSE_INPUTS $raw_size
#define BDLSPARSE_CLASSES $classes

void bdlsparse_predict(const float *x, float *probs);
void bdlsparse_uncertainty(const float *x, float *probs, float *nats);

$names

/* LANES samples that share a mask are computed together, so that each index is read once for them all. */
enum { SAMPLES = $samples, LANES = $lanes, LAYERS = $layers, NETWORK_INPUTS = $inputs, WIDEST = $widest };

$arrays

static void standardise(const float *x, float *inputs) {
    for (size_t i = 0; i < NETWORK_INPUTS; i++) {
        $standardise
    }
}

/* Kahan's sum. A plain one loses the fifth decimal of an entropy over a few hundred terms. */
typedef struct { float total, error; } Sum;

static void add(Sum *sum, float term) {
    const float corrected = term - sum->error, total = sum->total + corrected;
    sum->error = (total - sum->total) - corrected;
    sum->total = total;
}

static float entropy_term(float p) { return p == 0.0f ? 0.0f : -p * logf(p); }

/* Adds one sample's probabilities to `probs`, and its entropy to `entropies` unless that is NULL. */
static void add_softmax(float (*logits)[LANES], int lane, float *probs, Sum *entropies) {
    float largest = logits[0][lane];
    Sum sum = {0.0f, 0.0f};
    for (size_t c = 1; c < BDLSPARSE_CLASSES; c++) largest = fmaxf(largest, logits[c][lane]);
    for (size_t c = 0; c < BDLSPARSE_CLASSES; c++) add(&sum, logits[c][lane] = expf(logits[c][lane] - largest));
    for (size_t c = 0; c < BDLSPARSE_CLASSES; c++) {
        probs[c] += logits[c][lane] / sum.total;
        if (entropies) add(entropies, entropy_term(logits[c][lane] / sum.total));
    }
}

static void average(const float *x, float *probs, Sum *entropies) {
    float inputs[NETWORK_INPUTS], units[2][WIDEST][LANES] = {{{0.0f}}};
    const float *value = values; /* for each unit its biases, then its weights */
    standardise(x, inputs);
    for (size_t c = 0; c < BDLSPARSE_CLASSES; c++) probs[c] = 0.0f;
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
        for (int lane = 0; lane < LANES; lane++) add_softmax(units[(LAYERS - 1) % 2], lane, probs, entropies);
    }
    for (size_t c = 0; c < BDLSPARSE_CLASSES; c++) probs[c] /= SAMPLES;
}

void bdlsparse_predict(const float *x, float *probs) { average(x, probs, NULL); }

void bdlsparse_uncertainty(const float *x, float *probs, float *nats) {
    Sum entropies = {0.0f, 0.0f}, whole = {0.0f, 0.0f};
    average(x, probs, &entropies);
    for (size_t c = 0; c < BDLSPARSE_CLASSES; c++) add(&whole, entropy_term(probs[c]));
    nats[0] = whole.total;
    nats[1] = fminf(entropies.total / SAMPLES, whole.total);
    nats[2] = nats[0] - nats[1];
}
