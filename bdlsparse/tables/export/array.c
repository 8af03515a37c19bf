static size_t ${p}_turns(const float *x) { return (void)x, 1; }

static void ${p}_standardise(const float *x, size_t turn, float *inputs) {
    (void)turn;
    for (size_t i = 0; i < ${P}_STANDARDISED; i++) inputs[i] = $value;
}
