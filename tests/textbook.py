"""The methods as the books define them, on covariance matrices, with 150 digits."""

from types import SimpleNamespace

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 150


def crpls(x, y, count, alpha, variant="svd", penalty=None):
    x, y = _factor(x), _factor(y)
    # With 150 digits, an α this small gives the pseudo-inverse.
    alpha = mp.mpf(alpha or "1e-70")
    prior = alpha * (mp.eye(x.rows) if penalty is None else mp.matrix(penalty.tolist()))
    left_x, left_y = x, y
    to_x, to_y = mp.eye(x.rows), mp.eye(y.rows)  # left_x = to_x x
    values, x_weights, y_weights = [], [], []
    for step in range(count):
        if step == 0 or variant != "svd":
            ridge = mp.inverse(prior + (1 - alpha) * left_x * left_x.H) * left_x * left_y.H
            spectrum, vectors = mp.eigh(left_y * left_x.H * ridge)
        index = y.rows - 1 - (step if variant == "svd" else 0)
        u = vectors[:, index]
        v = ridge * u
        values.append(spectrum[index])
        x_weights.append(to_x.H * v)
        y_weights.append(to_y.H * u)
        if variant != "svd":
            if variant == "w2a":
                remove = _deflation(left_y, u)
                left_y, to_y = remove * left_y, remove * to_y
            remove = _deflation(left_x, v)
            left_x, to_x = remove * left_x, remove * to_x
    return _describe(x, y, values, x_weights, y_weights)


def _factor(table):
    table = mp.matrix(np.asarray(table).T.tolist())
    n = table.cols
    return (table - table * mp.ones(n, n) / n) / mp.sqrt(n - 1)


def _deflation(block, weights):
    pattern = block * (block.H * weights)
    return mp.eye(block.rows) - pattern * weights.H / (weights.H * pattern)[0]


def _columns(vectors):
    return mp.matrix([list(v) for v in vectors]).T


def _numpy(matrix):
    values = np.array(matrix.tolist(), dtype=complex)
    return values if values.imag.any() else values.real


def _describe(x, y, values, x_weights, y_weights):
    for j, v in enumerate(x_weights):
        largest = max(x * (x.H * v), key=abs)
        phase = abs(largest) / largest
        x_weights[j], y_weights[j] = (w * phase / mp.norm(w) for w in (v, y_weights[j]))
    latent = [x.H * v / mp.norm(x.H * v) for v in x_weights]

    def explained(block):
        shares = []
        for j in range(len(latent)):
            t = _columns(latent[: j + 1])
            fitted = block * t * mp.inverse(t.H * t) * t.H
            shares.append(float((mp.mnorm(fitted, "f") / mp.mnorm(block, "f")) ** 2))
        return np.array(shares)

    v = _columns(x_weights)
    t = x.H * v
    pairs = zip(y_weights, latent, strict=True)
    return SimpleNamespace(
        eigenvalues=np.array([float(value) for value in values]),
        x_weights=_numpy(v),
        y_weights=_numpy(_columns(y_weights)),
        x_patterns=_numpy(x * _columns(latent)),
        y_patterns=_numpy(y * _columns(latent)),
        explained_x=explained(x),
        explained_y=explained(y),
        correlations=np.array(
            [float(mp.re((u.H * y * z)[0]) / mp.norm(y.H * u)) for u, z in pairs]
        ),
        coefficients=_numpy(y * t * mp.inverse(t.H * t) * v.H),
    )
