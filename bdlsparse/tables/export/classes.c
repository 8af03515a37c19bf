/* A posterior of $samples ReLU networks, written by bdlsparse. It is C99, and needs only libm.
 * Its numbers take $flash bytes of flash, and a call about $stack bytes of stack. It has no other state.
 *
 * x      ${P}_INPUTS values: $meaning
 * probs  receives the ${P}_CLASSES mean probabilities.
 * nats   receives three entropies: the total, aleatoric and epistemic uncertainty.
 */
#define ${P}_CLASSES $outputs

void ${p}_predict(const float *x, float *probs);
void ${p}_uncertainty(const float *x, float *probs, float *nats);
$network
/* Kahan's sum. A plain one loses the fifth decimal of an entropy over a few hundred terms. */
typedef struct { float total, error; } ${p}_Sum;

static void ${p}_add(${p}_Sum *sum, float term) {
    const float corrected = term - sum->error, total = sum->total + corrected;
    sum->error = (total - sum->total) - corrected;
    sum->total = total;
}

static float ${p}_entropy_term(float p) { return p == 0.0f ? 0.0f : -p * logf(p); }

struct ${p}_Summary { float *probs; ${p}_Sum *entropies; /* may be NULL */ };

static void ${p}_add_sample(float (*logits)[${P}_LANES], int lane, size_t sample, struct ${p}_Summary *summary) {
    float largest = logits[0][lane];
    ${p}_Sum sum = {0.0f, 0.0f};
    (void)sample;
    for (size_t c = 1; c < ${P}_CLASSES; c++) largest = fmaxf(largest, logits[c][lane]);
    for (size_t c = 0; c < ${P}_CLASSES; c++) ${p}_add(&sum, logits[c][lane] = expf(logits[c][lane] - largest));
    for (size_t c = 0; c < ${P}_CLASSES; c++) {
        summary->probs[c] += logits[c][lane] / sum.total;
        if (summary->entropies) ${p}_add(summary->entropies, ${p}_entropy_term(logits[c][lane] / sum.total));
    }
}

static void ${p}_average(const float *x, float *probs, ${p}_Sum *entropies) {
    struct ${p}_Summary summary = {probs, entropies};
    for (size_t c = 0; c < ${P}_CLASSES; c++) probs[c] = 0.0f;
    ${p}_add_every_sample(x, &summary);
    for (size_t c = 0; c < ${P}_CLASSES; c++) probs[c] /= ${P}_SAMPLES;
}

static void ${p}_sharpen(float *probs) {
    const float exponent = $exponent;
    float sum = 0.0f;
    if (exponent == 1.0f) return;
    for (size_t c = 0; c < ${P}_CLASSES; c++) sum += probs[c] = probs[c] > 0.0f ? expf(exponent * logf(probs[c])) : 0.0f;
    for (size_t c = 0; c < ${P}_CLASSES; c++) probs[c] /= sum;
}

void ${p}_predict(const float *x, float *probs) {
    ${p}_average(x, probs, NULL);
    ${p}_sharpen(probs);
}

void ${p}_uncertainty(const float *x, float *probs, float *nats) {
    ${p}_Sum entropies = {0.0f, 0.0f}, whole = {0.0f, 0.0f};
    ${p}_average(x, probs, &entropies);
    for (size_t c = 0; c < ${P}_CLASSES; c++) ${p}_add(&whole, ${p}_entropy_term(probs[c]));
    nats[0] = whole.total;
    nats[1] = fminf(entropies.total / ${P}_SAMPLES, whole.total);
    nats[2] = nats[0] - nats[1];
    ${p}_sharpen(probs);
}
