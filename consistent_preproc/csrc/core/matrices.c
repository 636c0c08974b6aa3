/* A warp's matrix. Mirrors plan/matrices.py, down to the order and precision of each operation. */
#include <math.h>

#include "cp_internal.h"

cp_status cp_invert(const cp_matrix *matrix, cp_matrix *inverse) {
    const double a = matrix->rows[0][0], b = matrix->rows[0][1], c = matrix->rows[0][2];
    const double d = matrix->rows[1][0], e = matrix->rows[1][1], f = matrix->rows[1][2];
    double determinant = a * e - b * d;
    if (matrix->is_perspective) {
        const double g = matrix->rows[2][0], h = matrix->rows[2][1], i = matrix->rows[2][2];
        determinant = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g);
        if (determinant == 0) return CP_ERROR_MATRIX;
        *inverse = (cp_matrix){{{e * i - f * h, c * h - b * i, b * f - c * e},
                                {f * g - d * i, a * i - c * g, c * d - a * f},
                                {d * h - e * g, b * g - a * h, a * e - b * d}},
                               1};
        for (int k = 0; k < 9; k++) inverse->rows[k / 3][k % 3] *= 1 / determinant;
    } else {
        if (determinant == 0) return CP_ERROR_MATRIX;
        const double q = 1 / determinant, xx = e * q, xy = -b * q, yx = -d * q, yy = a * q;
        *inverse = (cp_matrix){{{xx, xy, -xx * c - xy * f}, {yx, yy, -yx * c - yy * f}, {0, 0, 1}}, 0};
    }
    for (int k = 0; k < 9; k++)
        if (!isfinite(inverse->rows[k / 3][k % 3])) return CP_ERROR_MATRIX;
    return isfinite(determinant) ? CP_OK : CP_ERROR_MATRIX;
}

enum { UNKNOWNS = 6 };

/* Gaussian elimination, in the order of cv::getAffineTransform. With no solution, the matrix has no inverse. */
static cp_matrix solved(double rows[UNKNOWNS][UNKNOWNS + 1]) {
    cp_matrix matrix = {{{0}}, 0};
    for (int i = 0; i < UNKNOWNS; i++) {
        int pivot = i;
        for (int row = i + 1; row < UNKNOWNS; row++)
            if (fabs(rows[row][i]) > fabs(rows[pivot][i])) pivot = row;
        for (int k = 0; k <= UNKNOWNS; k++) {
            const double upper = rows[i][k];
            rows[i][k] = rows[pivot][k];
            rows[pivot][k] = upper;
        }
        if (rows[i][i] == 0) return matrix;
        for (int row = i + 1; row < UNKNOWNS; row++) {
            const double factor = rows[row][i] * (-1 / rows[i][i]);
            for (int k = 0; k <= UNKNOWNS; k++) rows[row][k] += factor * rows[i][k];
        }
    }
    for (int i = UNKNOWNS - 1; i >= 0; i--) {
        double rest = rows[i][UNKNOWNS];
        for (int k = i + 1; k < UNKNOWNS; k++) rest -= rows[i][k] * matrix.rows[k / 3][k % 3];
        matrix.rows[i / 3][i % 3] = rest / rows[i][i];
    }
    return matrix;
}

cp_matrix cp_centered_matrix(float x, float y, float width, cp_size size) {
    const float left = x - width * 0.5f;
    const double middle = size.height / 2.0, half = size.width / 2.0;
    const double from[3][2] = {{x, y}, {left, y}, {left, y + (x - left)}};
    const double to[3][2] = {{half, middle}, {0, middle}, {0, middle + half}};
    double equations[UNKNOWNS][UNKNOWNS + 1] = {{0}};
    for (int point = 0; point < 3; point++) {
        for (int axis = 0; axis < 2; axis++) {
            double *equation = equations[2 * point + axis];
            equation[3 * axis] = from[point][0];
            equation[3 * axis + 1] = from[point][1];
            equation[3 * axis + 2] = 1;
            equation[UNKNOWNS] = to[point][axis];
        }
    }
    return solved(equations);
}

static void udp_row(int in_float32, float center, float extent, int32_t length, double *scale, double *offset) {
    const float narrow = (float)(length - 1) / extent;
    const double wide = (length - 1) / (double)extent;
    *scale = in_float32 ? narrow : (float)wide;
    *offset = in_float32 ? narrow * (0.5f * extent - center) : (float)(wide * (0.5 * extent - center));
}

cp_status cp_matrix_of_box(const cp_warp *warp, cp_box box, cp_matrix *matrix) {
    const double edges[] = {box.x1, box.y1, box.x2, box.y2};
    for (int i = 0; i < 4; i++)
        if (!(fabs(edges[i]) <= CP_LARGEST_SIDE)) return CP_ERROR_BOX;
    const float left = (float)box.x1, top = (float)box.y1, right = (float)box.x2, bottom = (float)box.y2;
    if (right <= left || bottom <= top) return CP_ERROR_BOX;
    const float x = (right + left) * 0.5f, y = (bottom + top) * 0.5f;
    const float aspect = (float)((double)warp->size.width / warp->size.height);
    float width = (right - left) * (float)warp->padding, height = (bottom - top) * (float)warp->padding;
    if (width > height * aspect)
        height = width / aspect;
    else
        width = height * aspect;
    switch ((cp_box_method)warp->method) {
    case CP_METHOD_THREE_POINTS: *matrix = cp_centered_matrix(x, y, width, warp->size); return CP_OK;
    case CP_METHOD_UDP:
    case CP_METHOD_UDP_NUMPY1: {
        const int in_float32 = warp->method == CP_METHOD_UDP;
        *matrix = (cp_matrix){{{0}}, 0};
        udp_row(in_float32, x, width, warp->size.width, &matrix->rows[0][0], &matrix->rows[0][2]);
        udp_row(in_float32, y, height, warp->size.height, &matrix->rows[1][1], &matrix->rows[1][2]);
        return CP_OK;
    }
    case CP_METHOD_COUNT: break;
    }
    return CP_ERROR_SPEC;
}
