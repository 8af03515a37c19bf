/* Under -ffast-math, isnan is always false. */
static int ${p}_is_missing(const float *raw) {
    uint32_t bits;
    memcpy(&bits, raw, sizeof bits);
    return (bits & 0x7fffffffu) > 0x7f800000u;
}

/* The place of a column's category, or the number of its categories if the value is none of them. */
static size_t ${p}_place(const float *x, size_t column) {
    const size_t count = ${p}_category_counts[column];
    if (${p}_is_missing(x + column) || x[column] < 0.0f || x[column] >= (float)count) return count;
    return (float)(size_t)x[column] == x[column] ? (size_t)x[column] : count;
}

/* Whether training never saw the like of a column's value. */
static int ${p}_is_unknown(const float *x, size_t column) {
    const size_t count = ${p}_category_counts[column];
    if (${p}_is_missing(x + column)) return !${p}_learnt_missing[column];
    return count > 0 && ${p}_place(x, column) == count;
}

/* If a value is unknown, the samples take turns, and in each turn another value stands in for it. */
static size_t ${p}_turns(const float *x) {
    for (size_t column = 0; column < ${P}_INPUTS; column++)
        if (${p}_is_unknown(x, column)) return $turns;
    return 1;
}

static void ${p}_standardise(const float *given, size_t turn, float *inputs) {
    float x[${P}_INPUTS];
    (void)turn;
    for (size_t column = 0; column < ${P}_INPUTS; column++) x[column] = $value;
    for (size_t i = 0; i < ${P}_STANDARDISED; i++) {
        const size_t column = ${p}_column_of[i];
        const int is_missing = ${p}_is_missing(x + column);
        const float number = (x[column] - ${p}_means[column]) / ${p}_deviations[column];
        switch (${p}_kind_of[i]) {
        case $IS_MISSING: inputs[i] = (float)is_missing; break;
        case $NUMBER: inputs[i] = is_missing ? 0.0f : number; break;
        case $SINE: inputs[i] = is_missing ? 0.0f : sinf(number); break;
        case $COSINE: inputs[i] = is_missing ? 0.0f : cosf(number); break;
        case $IS_CATEGORY: inputs[i] = ${p}_place(x, column) == ${p}_place_of[i]; break;
        default: inputs[i] = ${p}_effects[${p}_place_of[i] + ${p}_place(x, column)];
        }
    }
}
