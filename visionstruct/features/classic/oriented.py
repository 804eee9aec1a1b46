"""HOG cells, which a reflection or a rotation by 90° changes only by a signed permutation."""

import numpy as np

from visionstruct.persistence.compiled_cache import njit

# These two are part of the formula, and not settings.
cell_pixels = 4
feature_count = 18  # 8 orientations, 8 polarities, their total, and the contrast
_BINS = 16


def symmetry(axis: int) -> np.ndarray:
    """Return the matrix that maps the features to those of a reflected image.

    An angle of k sixteenths of a turn becomes `axis` − k, so 8 mirrors and 4 transposes.
    """
    matrix = np.zeros((feature_count, feature_count), np.float32)
    for old in range(8):
        new = (axis - old) % _BINS
        matrix[old, new % 8], matrix[8 + old, 8 + new % 8] = 1, 1 if new < 8 else -1
    matrix[16, 16] = matrix[17, 17] = 1
    return matrix


@njit(nogil=True)
def oriented_cells(planes: np.ndarray) -> np.ndarray:
    """Compute (pictures, rows, columns, 18) HOG cells from (pictures, channels, height, width).

    The planes are float32, from 0 to 1.

    The histograms are normalised and clipped as in Felzenszwalb et al. 2010.
    """
    rows, columns = planes.shape[2] // cell_pixels, planes.shape[3] // cell_pixels
    cells = np.empty((len(planes), rows, columns, feature_count), np.float32)
    for number in range(len(planes)):
        _normalise(_histograms(planes[number]), cells[number])
    return cells


@njit(nogil=True, fastmath=True, error_model="numpy")
def _polar_row(planes: np.ndarray, y: int, work: np.ndarray) -> None:
    """Write a row's gradient magnitudes to `work[0]`, and their angles in bins to `work[1]`."""
    height, width = planes.shape[1:]
    strength, angle, dx, dy, across = work[0], work[1], work[2], work[3], work[4]
    work[:4] = 0
    for plane in planes:
        above, row, below = plane[max(y - 1, 0)], plane[y], plane[min(y + 1, height - 1)]
        right, inner = row[2:], across[1:]
        for x in range(width - 2):
            inner[x] = right[x] - row[x]
        across[0], across[width - 1] = row[1] - row[0], row[width - 1] - row[width - 2]
        for x in range(width):
            down = below[x] - above[x]
            squared = down * down + across[x] * across[x]
            if squared > strength[x]:
                strength[x], dx[x], dy[x] = squared, across[x], down
    for x in range(width):
        a, b = abs(dx[x]), abs(dy[x])
        ratio = min(a, b) / (max(a, b) + np.float32(1e-12))
        bins = ratio * (
            np.float32(2.695) - np.float32(0.695) * ratio
        )  # arctan, to a quarter degree
        bins = np.float32(4) - bins if b > a else bins
        bins = np.float32(8) - bins if dx[x] < 0 else bins
        angle[x] = np.float32(16) - bins if dy[x] < 0 else bins
        strength[x] = np.sqrt(strength[x])


@njit(nogil=True, fastmath=True)
def _histograms(planes: np.ndarray) -> np.ndarray:
    """Bin the mean magnitudes, with linear interpolation and a margin of one cell."""
    height, width = planes.shape[1:]
    columns = width // cell_pixels + 2
    sums = np.zeros((height // cell_pixels + 2, columns * _BINS), np.float32)
    work, line = np.empty((5, width), np.float32), np.empty(columns * _BINS, np.float32)
    step = np.float32(1 / cell_pixels)
    for y in range(height):
        _polar_row(planes, y, work)
        line[:] = 0
        for phase in range(cell_pixels):  # so that successive pixels never touch the same bin
            shift, within = divmod(phase + cell_pixels // 2, cell_pixels)
            right = (np.float32(within) + np.float32(0.5)) * step
            left = np.float32(1) - right
            for j in range(columns - 2):
                x = np.uint64(j * cell_pixels + phase)
                k = int(work[1, x])
                second = work[0, x] * (work[1, x] - np.float32(k))
                first, base = work[0, x] - second, (j + shift) * _BINS
                a, b = np.uint64(base + (k & 15)), np.uint64(base + ((k + 1) & 15))
                line[a] += first * left
                line[b] += second * left
                line[a + np.uint64(_BINS)] += first * right
                line[b + np.uint64(_BINS)] += second * right
        i, within = divmod(y + cell_pixels // 2, cell_pixels)
        lower = (np.float32(within) + np.float32(0.5)) * step
        own, following = sums[i], sums[i + 1]
        for k in range(len(line)):
            own[k] += line[k] * (np.float32(1) - lower) * step * step
            following[k] += line[k] * lower * step * step
    return sums.reshape(len(sums), columns, _BINS)


# Not full fastmath: it approximates inverse roots, which differ between processors.
@njit(nogil=True, fastmath={"contract"}, error_model="numpy")
def _normalise(sums: np.ndarray, cells: np.ndarray) -> None:
    rows, columns = cells.shape[:2]
    energy = np.zeros((rows + 2, columns + 2), np.float32)
    for i in range(rows + 2):
        for j in range(columns + 2):
            y, x = min(max(i, 1), rows), min(max(j, 1), columns)
            for k in range(8):
                energy[i, j] += (sums[y, x, k] + sums[y, x, k + 8]) ** 2
    blocks = energy[1:, 1:] + energy[:-1, 1:] + energy[1:, :-1] + energy[:-1, :-1]
    scales = np.float32(1) / np.sqrt(blocks + np.float32(1e-4))
    for i in range(rows):
        for j in range(columns):
            around = scales[i, j], scales[i + 1, j], scales[i, j + 1], scales[i + 1, j + 1]
            total = np.float32(0)
            for k in range(8):
                one, other = sums[i + 1, j + 1, k], sums[i + 1, j + 1, k + 8]
                cells[i, j, k] = _clipped(one + other, around)
                cells[i, j, 8 + k] = np.float32(0.7) * (
                    _clipped(one, around) - _clipped(other, around)
                )
                total += cells[i, j, k]
            for k in range(8):
                cells[i, j, k] -= total / np.float32(8)
            cells[i, j, 16] = total / np.float32(4)
            cells[i, j, 17] = np.sqrt(np.sqrt(energy[i + 1, j + 1]))


@njit(nogil=True, fastmath=True, forceinline=True)
def _clipped(value: np.float32, scales: tuple[np.float32, ...]) -> np.float32:
    cap = np.float32(0.2)
    first = min(value * scales[0], cap) + min(value * scales[1], cap)
    return first + min(value * scales[2], cap) + min(value * scales[3], cap)
