/* A posterior of $samples ReLU networks, written by bdlsparse. It is C99, and needs only libm.
 * Its numbers take $flash bytes of flash, and a call about $stack bytes of stack. It has no other state.
 *
 * x           ${P}_INPUTS values: $meaning
 * mean        receives one number: the prediction, in the target's own units.
 * deviations  receives three standard deviations: the total, aleatoric and epistemic uncertainty.
 */
void ${p}_predict(const float *x, float *mean);
void ${p}_uncertainty(const float *x, float *mean, float *deviations);
$network
static const float ${p}_target_mean = $target_mean, ${p}_target_deviation = $target_deviation, ${p}_noise = $noise;

/* Welford's running mean and sum of squares, which lose nothing when the samples nearly agree. */
struct ${p}_Summary { float count, mean, squares; };

static void ${p}_add_sample(float (*outputs)[${P}_LANES], int lane, struct ${p}_Summary *summary) {
    const float gap = outputs[0][lane] - summary->mean;
    summary->count += 1.0f;
    summary->mean += gap / summary->count;
    summary->squares += gap * (outputs[0][lane] - summary->mean);
}

void ${p}_uncertainty(const float *x, float *mean, float *deviations) {
    struct ${p}_Summary summary = {0.0f, 0.0f, 0.0f};
    ${p}_add_every_sample(x, &summary);
    *mean = ${p}_target_mean + ${p}_target_deviation * summary.mean;
    deviations[1] = ${p}_noise;
    deviations[2] = ${p}_target_deviation * sqrtf(summary.squares / ${P}_SAMPLES);
    deviations[0] = hypotf(deviations[1], deviations[2]);
}

void ${p}_predict(const float *x, float *mean) {
    float deviations[3];
    ${p}_uncertainty(x, mean, deviations);
}
