/* A posterior of $samples ReLU networks, written by bdlsparse. It is C99, and needs only libm.
 * Its numbers take $flash bytes of flash, and a call about $stack bytes of stack. It has no other state.
 *
 * x           ${P}_INPUTS values: $meaning
 * mean        receives one number: the prediction, in the target's own units.
 * deviations  receives three standard deviations: the total, aleatoric and epistemic uncertainty.
 * low, high   receive the ends of the range that holds `level` of the probability, such as 0.9f.
 */
void ${p}_predict(const float *x, float *mean);
void ${p}_uncertainty(const float *x, float *mean, float *deviations);
void ${p}_interval(const float *x, float level, float *low, float *high);
$network
enum { ${P}_ON_LOG_SCALE = $on_log_scale, ${P}_COMPONENTS = $components, ${P}_GAUSSIANS = ${P}_SAMPLES * ${P}_COMPONENTS };
static const float ${p}_target_mean = $target_mean, ${p}_target_deviation = $target_deviation;
static const float ${p}_shift = $shift, ${p}_lowest = $lowest, ${p}_highest = $highest;
static const float ${p}_correction = $correction; /* of the standardised mean */

/* Each sample's Gaussians, for the standardised target. The weights of a sample add up to 1. */
struct ${p}_Summary { float weights[${P}_GAUSSIANS], centres[${P}_GAUSSIANS], noises[${P}_GAUSSIANS]; };

static void ${p}_add_sample(float (*outputs)[${P}_LANES], int lane, size_t sample, struct ${p}_Summary *summary) {
    const size_t first = sample * ${P}_COMPONENTS;
    float *weights = summary->weights + first, largest = -3e38f, sum = 0.0f;
    for (size_t c = 0; c < ${P}_COMPONENTS; c++) {
        summary->centres[first + c] = outputs[c][lane];
        summary->noises[first + c] = $noise;
        weights[c] = $logit;
        largest = fmaxf(largest, weights[c]);
    }
    for (size_t c = 0; c < ${P}_COMPONENTS; c++) sum += weights[c] = expf(weights[c] - largest);
    for (size_t c = 0; c < ${P}_COMPONENTS; c++) weights[c] /= sum;
}

static float ${p}_sample_mean(const struct ${p}_Summary *summary, size_t sample) {
    float mean = 0.0f;
    for (size_t g = sample * ${P}_COMPONENTS; g < (sample + 1) * ${P}_COMPONENTS; g++)
        mean += summary->weights[g] * summary->centres[g];
    return mean;
}

static float ${p}_sample_variance(const struct ${p}_Summary *summary, size_t sample, float mean) {
    float variance = 0.0f;
    for (size_t g = sample * ${P}_COMPONENTS; g < (sample + 1) * ${P}_COMPONENTS; g++) {
        const float offset = summary->centres[g] - mean;
        variance += summary->weights[g] * (offset * offset + summary->noises[g] * summary->noises[g]);
    }
    return variance;
}

static float ${p}_in_own_units(float standardised) {
    float value = ${p}_target_mean + ${p}_target_deviation * standardised;
    if (${P}_ON_LOG_SCALE) value = expf(fminf(value, $largest_log)) - ${p}_shift;
    return value < ${p}_lowest ? ${p}_lowest : value > ${p}_highest ? ${p}_highest : value;
}

void ${p}_uncertainty(const float *x, float *mean, float *deviations) {
    struct ${p}_Summary summary;
    float centre = 0.0f, between = 0.0f, within = 0.0f, log_variance = 0.0f, scale = ${p}_target_deviation;
    ${p}_add_every_sample(x, &summary);
    for (size_t s = 0; s < ${P}_SAMPLES; s++) centre += (${p}_sample_mean(&summary, s) - centre) / (float)(s + 1);
    for (size_t s = 0; s < ${P}_SAMPLES; s++) {
        const float own = ${p}_sample_mean(&summary, s), variance = ${p}_sample_variance(&summary, s, own);
        between += (own - centre) * (own - centre) / ${P}_SAMPLES;
        within += variance / ${P}_SAMPLES;
        log_variance += logf(variance) / ${P}_SAMPLES;
    }
    centre += ${p}_correction;
    if (${P}_ON_LOG_SCALE) { /* the moments of a log-normal */
        between = fminf(scale * scale * between, $largest_log_variance);
        within = fminf(scale * scale * within, $largest_log_variance - between);
        within = expf(between) * expm1f(within);
        between = expm1f(between);
        centre += scale * expf(log_variance) / 2.0f;
        scale = expf(fminf(${p}_target_mean + scale * centre, $largest_log));
    }
    *mean = ${p}_in_own_units(centre);
    deviations[0] = scale * sqrtf(within + between);
    deviations[1] = scale * sqrtf(within);
    deviations[2] = scale * sqrtf(between);
}

void ${p}_predict(const float *x, float *mean) {
    float deviations[3];
    ${p}_uncertainty(x, mean, deviations);
}

/* The point beyond which `tail` of the mixture lies: above it if `side` is 1, and below if it is -1. */
static float ${p}_end(const struct ${p}_Summary *summary, float tail, float side) {
    float inner = side * summary->centres[0], outer = inner;
    for (size_t g = 0; g < ${P}_GAUSSIANS; g++) {
        inner = fminf(inner, side * summary->centres[g]);
        outer = fmaxf(outer, side * summary->centres[g] + 6.0f * summary->noises[g]);
    }
    for (int bisection = 0; bisection < 24; bisection++) {
        const float middle = (inner + outer) / 2.0f;
        float beyond = 0.0f;
        for (size_t g = 0; g < ${P}_GAUSSIANS; g++) {
            const float distance = (middle - side * summary->centres[g]) / summary->noises[g];
            beyond += summary->weights[g] * erfcf(distance * 0.70710678f) / 2.0f;
        }
        if (beyond > tail * ${P}_SAMPLES) inner = middle;
        else outer = middle;
    }
    return ${p}_in_own_units(side * (inner + outer) / 2.0f);
}

void ${p}_interval(const float *x, float level, float *low, float *high) {
    struct ${p}_Summary summary;
    if (!(level > 0.0f && level < 1.0f)) {
        *low = *high = NAN;
        return;
    }
    ${p}_add_every_sample(x, &summary);
    *low = ${p}_end(&summary, (1.0f - level) / 2.0f, -1.0f);
    *high = ${p}_end(&summary, (1.0f - level) / 2.0f, 1.0f);
}
