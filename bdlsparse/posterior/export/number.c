/* A posterior of $samples ReLU networks, written by bdlsparse. It is C99, and needs only libm.
 * Its numbers take $flash bytes of flash, and a call about $stack bytes of stack. It has no other state.
 *
 * x           BDLSPARSE_INPUTS values: $meaning
 * mean        receives one number: the prediction, in the target's own units.
 * deviations  receives three standard deviations: the total, aleatoric and epistemic uncertainty.
 */
void bdlsparse_predict(const float *x, float *mean);
void bdlsparse_uncertainty(const float *x, float *mean, float *deviations);
$network
static const float target_mean = $target_mean, target_deviation = $target_deviation, noise = $noise;

/* Welford's running mean and sum of squares, which lose nothing when the samples nearly agree. */
struct Summary { float count, mean, squares; };

static void add_sample(float (*outputs)[LANES], int lane, struct Summary *summary) {
    const float gap = outputs[0][lane] - summary->mean;
    summary->count += 1.0f;
    summary->mean += gap / summary->count;
    summary->squares += gap * (outputs[0][lane] - summary->mean);
}

void bdlsparse_uncertainty(const float *x, float *mean, float *deviations) {
    struct Summary summary = {0.0f, 0.0f, 0.0f};
    add_every_sample(x, &summary);
    *mean = target_mean + target_deviation * summary.mean;
    deviations[1] = noise;
    deviations[2] = target_deviation * sqrtf(summary.squares / SAMPLES);
    deviations[0] = hypotf(deviations[1], deviations[2]);
}

void bdlsparse_predict(const float *x, float *mean) {
    float deviations[3];
    bdlsparse_uncertainty(x, mean, deviations);
}
