/* An MLP's samples in the GNU Scientific Library, as the paper timed them. A layer of all samples is one matrix.
 * GSL has sparse products in double precision only. */
#include <gsl/gsl_spblas.h>
#include <math.h>

static void multiply(int by_rows, int rows, int columns, int *starts, int *indices, double *values, double *x, double *y) {
    const size_t count = starts[by_rows ? rows : columns];
    const gsl_spmatrix matrix = {
        .size1 = rows, .size2 = columns, .i = indices, .data = values, .p = starts, .nzmax = count, .nz = count,
        .sptype = by_rows ? GSL_SPMATRIX_CSR : GSL_SPMATRIX_CSC,
    };
    gsl_vector_view from = gsl_vector_view_array(x, columns), to = gsl_vector_view_array(y, rows);
    gsl_spblas_dgemv(CblasNoTrans, 1.0, &matrix, &from.vector, 1.0, &to.vector);
}

struct network {
    int by_rows, layers, samples, *widths, **starts, **indices;
    double **values, **biases, **units; /* like `widths`, `units` begins with the inputs */
};

void predict(const struct network *n, const float *x, float *probs) {
    for (int i = 0; i < n->widths[0]; i++) n->units[0][i] = x[i];
    for (int k = 0; k < n->layers; k++) {
        const int rows = n->widths[k + 1];
        double *own = n->units[k + 1];
        for (int i = 0; i < rows; i++) own[i] = n->biases[k][i];
        multiply(n->by_rows, rows, n->widths[k], n->starts[k], n->indices[k], n->values[k], n->units[k], own);
        if (k < n->layers - 1)
            for (int i = 0; i < rows; i++) own[i] = own[i] < 0 ? 0 : own[i];
    }
    const int classes = n->widths[n->layers] / n->samples;
    for (int c = 0; c < classes; c++) probs[c] = 0;
    for (int sample = 0; sample < n->samples; sample++) {
        double *logits = n->units[n->layers] + sample * classes, largest = logits[0], sum = 0;
        for (int c = 1; c < classes; c++) largest = fmax(largest, logits[c]);
        for (int c = 0; c < classes; c++) sum += logits[c] = exp(logits[c] - largest);
        for (int c = 0; c < classes; c++) probs[c] += logits[c] / sum / n->samples;
    }
}
