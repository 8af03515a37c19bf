/* A posterior of $samples ReLU networks, written by bdlsparse. It is C99, and needs only libm.
 * Its numbers take $flash bytes of flash, and a call about $stack bytes of stack. It has no other state.
 *
 * x      BDLSPARSE_INPUTS values: $meaning
 * probs  receives the BDLSPARSE_CLASSES mean probabilities.
 * nats   receives three entropies: the total, aleatoric and epistemic uncertainty.
 */
#define BDLSPARSE_CLASSES $outputs

void bdlsparse_predict(const float *x, float *probs);
void bdlsparse_uncertainty(const float *x, float *probs, float *nats);
$network
/* Kahan's sum. A plain one loses the fifth decimal of an entropy over a few hundred terms. */
typedef struct { float total, error; } Sum;

static void add(Sum *sum, float term) {
    const float corrected = term - sum->error, total = sum->total + corrected;
    sum->error = (total - sum->total) - corrected;
    sum->total = total;
}

static float entropy_term(float p) { return p == 0.0f ? 0.0f : -p * logf(p); }

struct Summary { float *probs; Sum *entropies; /* may be NULL */ };

static void add_sample(float (*logits)[LANES], int lane, struct Summary *summary) {
    float largest = logits[0][lane];
    Sum sum = {0.0f, 0.0f};
    for (size_t c = 1; c < BDLSPARSE_CLASSES; c++) largest = fmaxf(largest, logits[c][lane]);
    for (size_t c = 0; c < BDLSPARSE_CLASSES; c++) add(&sum, logits[c][lane] = expf(logits[c][lane] - largest));
    for (size_t c = 0; c < BDLSPARSE_CLASSES; c++) {
        summary->probs[c] += logits[c][lane] / sum.total;
        if (summary->entropies) add(summary->entropies, entropy_term(logits[c][lane] / sum.total));
    }
}

static void average(const float *x, float *probs, Sum *entropies) {
    struct Summary summary = {probs, entropies};
    for (size_t c = 0; c < BDLSPARSE_CLASSES; c++) probs[c] = 0.0f;
    add_every_sample(x, &summary);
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
