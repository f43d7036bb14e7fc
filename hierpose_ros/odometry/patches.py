"""Direct affine alignment of image patches, as in SVO: inverse compositional Lucas-Kanade, without descriptors.

Images are float32. A patch is a flat, row-major array, standardized to zero mean and unit variance so that matching is
invariant to exposure.
"""

import numpy as np

from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.jit import compile_kernel

PATCH_RADIUS_PX = 5
PATCH_SIZE_PX = 2 * PATCH_RADIUS_PX + 1
_MAX_ITERATIONS = 8
_CONVERGENCE_TOLERANCE_PX = 0.05
_DAMPING = np.diag([1e-3] * 2 + [3.0] * 4)  # A corner constrains the affine warp only weakly.


@compile_kernel
def sample_bilinear(image: Array, x: float, y: float) -> float:
    """Interpolate `image` at (x, y). There is no bounds check."""
    # With unsigned indices, Numba omits its test for negative ones.
    column = np.uint32(x)
    row = np.uint32(y)
    one = np.uint32(1)
    fraction_x = np.float32(x - column)
    fraction_y = np.float32(y - row)
    upper = image[row, column] + fraction_x * (image[row, column + one] - image[row, column])
    lower = image[row + one, column] + fraction_x * (image[row + one, column + one] - image[row + one, column])
    return upper + fraction_y * (lower - upper)


@compile_kernel
def compute_correlation(first: Array, second: Array) -> float:
    """Return the zero-mean normalized cross-correlation (ZNCC) of two standardized patches."""
    total = np.float32(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return float(total) / len(first)


@compile_kernel
def sample_patch(image: Array, center: Array, warp: Array, patch: Array, column_count: int) -> bool:
    """Write the standardized patch around `center` (2,) to `patch`. Return False if it extends outside the image.

    `warp` (2, 2) maps offsets in the patch to offsets in the image.
    """
    row_count = len(patch) // column_count
    half_width = (column_count - 1) / 2
    half_height = (row_count - 1) / 2
    for axis in range(2):
        extent = half_width * abs(warp[axis, 0]) + half_height * abs(warp[axis, 1])
        if not extent <= center[axis] < image.shape[1 - axis] - 1.001 - extent:
            return False
    total = np.float32(0)
    for row in range(row_count):
        x = center[0] - warp[0, 0] * half_width + warp[0, 1] * (row - half_height)
        y = center[1] - warp[1, 0] * half_width + warp[1, 1] * (row - half_height)
        for column in range(column_count):
            index = row * column_count + column
            patch[index] = sample_bilinear(image, x + warp[0, 0] * column, y + warp[1, 0] * column)
            total += patch[index]
    brightness = np.float32(total / len(patch))
    for index in range(len(patch)):
        patch[index] -= brightness
    gain = np.float32(1 / np.sqrt(compute_correlation(patch, patch) + 1e-9))
    for index in range(len(patch)):
        patch[index] *= gain
    return True


def extract_templates(image: Array, pixels: Array) -> tuple[Array, Array]:
    """Return the templates (N, P, 3) at `pixels` (N, 2), and the damped inverses (N, 6, 6) of their Hessians.

    P is PATCH_SIZE_PX², and each sample holds the standardized intensity and its gradient along x and y. `pixels` are
    integer-valued, and more than PATCH_RADIUS_PX from the border. The Hessians' parameters are those of an affine
    increment: the translation (2), then the linear part (4, row-major).
    """
    templates, moments = _extract_templates(image, pixels.astype(np.int64))
    # The Schur complement eliminates brightness and contrast, whose own block is P times the identity.
    photometric_moments = moments[:, :6, 6:]
    hessians = moments[:, :6, :6] - photometric_moments @ photometric_moments.swapaxes(1, 2) / PATCH_SIZE_PX**2
    return templates, np.linalg.inv(hessians + _DAMPING)


@compile_kernel
def _extract_templates(image: Array, pixels: Array) -> tuple[Array, Array]:
    """Return the templates, and JᵀJ (N, 8, 8) over the affine increment (6), the brightness and the contrast."""
    templates = np.empty((len(pixels), PATCH_SIZE_PX * PATCH_SIZE_PX, 3), np.float32)
    moments = np.empty((len(pixels), 8, 8))
    jacobian = np.empty((PATCH_SIZE_PX * PATCH_SIZE_PX, 8))
    for index in range(len(pixels)):
        x = pixels[index, 0]
        y = pixels[index, 1]
        patch = image[y - PATCH_RADIUS_PX : y + PATCH_RADIUS_PX + 1, x - PATCH_RADIUS_PX : x + PATCH_RADIUS_PX + 1]
        brightness = patch.mean()
        gain = 1 / (patch.std() + 1e-6)
        sample = 0
        for v in range(-PATCH_RADIUS_PX, PATCH_RADIUS_PX + 1):
            for u in range(-PATCH_RADIUS_PX, PATCH_RADIUS_PX + 1):
                intensity = gain * (image[y + v, x + u] - brightness)
                gx = gain * (image[y + v, x + u + 1] - image[y + v, x + u - 1]) / 2
                gy = gain * (image[y + v + 1, x + u] - image[y + v - 1, x + u]) / 2
                for column, value in enumerate((intensity, gx, gy)):
                    templates[index, sample, column] = value
                for column, value in enumerate((gx, gy, gx * u, gx * v, gy * u, gy * v, 1.0, intensity)):
                    jacobian[sample, column] = value
                sample += 1
        np.dot(jacobian.T, jacobian, moments[index])
    return templates, moments


@compile_kernel
def align_patches(image: Array, templates: Array, inverse_hessians: Array, pixels: Array, warps: Array) -> Array:
    """Refine `pixels` (N, 2) and `warps` (N, 2, 2) in place. Return the ZNCC (N,); zero for a patch outside `image`."""
    correlations = np.zeros(len(pixels))
    patch = np.empty(PATCH_SIZE_PX * PATCH_SIZE_PX, np.float32)
    increment = np.empty(6)
    for index in range(len(pixels)):
        pixel = pixels[index]
        warp = warps[index]
        template = templates[index]
        for _ in range(_MAX_ITERATIONS):
            if not sample_patch(image, pixel, warp, patch, PATCH_SIZE_PX):
                correlations[index] = 0.0
                break
            correlations[index] = compute_correlation(patch, template[:, 0])
            gradient = _compute_gradient(patch, template, correlations[index])
            for row in range(6):
                increment[row] = 0.0
                for column in range(6):
                    increment[row] += inverse_hessians[index, row, column] * gradient[column]
            _compose_inverse_increment(increment, pixel, warp)
            if abs(increment[0]) + abs(increment[1]) < _CONVERGENCE_TOLERANCE_PX:
                break
    return correlations


@compile_kernel
def _compute_gradient(patch: Array, template: Array, correlation: float) -> tuple[float, ...]:
    """Return Jᵀr (6,), where r is the component of `patch` that is orthogonal to the template."""
    x = y = xu = xv = yu = yv = 0.0
    sample = 0
    for v in range(-PATCH_RADIUS_PX, PATCH_RADIUS_PX + 1):
        for u in range(-PATCH_RADIUS_PX, PATCH_RADIUS_PX + 1):
            residual = patch[sample] - correlation * template[sample, 0]
            along_x = residual * template[sample, 1]
            along_y = residual * template[sample, 2]
            x += along_x
            y += along_y
            xu += along_x * u
            xv += along_x * v
            yu += along_y * u
            yv += along_y * v
            sample += 1
    return x, y, xu, xv, yu, yv


@compile_kernel
def _compose_inverse_increment(increment: Array, pixel: Array, warp: Array) -> None:
    """Compose `pixel` and `warp`, in place, with the first-order inverse of an affine `increment` (6,)."""
    for axis in range(2):
        along_u = warp[axis, 0] * (1 - increment[2]) - warp[axis, 1] * increment[4]
        along_v = warp[axis, 1] * (1 - increment[5]) - warp[axis, 0] * increment[3]
        warp[axis, 0] = along_u
        warp[axis, 1] = along_v
        pixel[axis] -= along_u * increment[0] + along_v * increment[1]
